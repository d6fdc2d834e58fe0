"""The declarations of runtime_cpp/flatbuffer/c_api.h, and the library that defines them."""

import ctypes
import enum
import os
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

from meshc.custom import CustomOps
from meshc.errors import InternalError, MeshcError
from meshc.toolchain import BuildProgress, custom_plugin, flatbuffer_runner


class Mode(enum.IntFlag):
    NORMAL = 0
    CHECKED = 1
    DRY_RUN = 2
    LANES = 4

    @classmethod
    def of(cls, *, checked: bool, lanes: bool) -> "Mode":
        return cls(checked * cls.CHECKED | lanes * cls.LANES)


class Side(enum.IntEnum):
    INPUTS = 0
    OUTPUTS = 1
    STATE = 2
    STATE_OUTPUTS = 3


class CArray(ctypes.Structure):
    _fields_ = (
        ("element", c_char_p),
        ("shape", POINTER(c_int64)),
        ("rank", c_size_t),
        ("data", c_void_p),
    )


class CPort(ctypes.Structure):
    _fields_ = (("name", c_void_p), ("name_bytes", c_size_t), ("type", CArray))


# Each function's result and arguments. A string result is the message of a failure.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "meshc_plugin_for": (c_char_p, c_char_p, POINTER(c_char_p)),
    "meshc_open": (c_char_p, c_char_p, c_int, c_int, POINTER(c_void_p)),
    "meshc_close": (None, c_void_p),
    "meshc_port_count": (c_size_t, c_void_p, c_int),
    "meshc_port_at": (CPort, c_void_p, c_int, c_size_t),
    "meshc_run_until": (c_char_p, c_void_p, POINTER(CArray), POINTER(c_void_p), c_void_p),
    "meshc_buffer_data": (c_void_p, c_void_p),
    "meshc_buffer_free": (None, c_void_p),
    "meshc_statistics": (c_char_p, c_void_p, POINTER(c_char_p)),
    "meshc_trace": (c_char_p, c_void_p, POINTER(c_char_p)),
}

# A plug-in that was stored with a program of one function and no state may lack these.
_MODULE_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "meshc_function_count": (c_size_t, c_void_p),
    "meshc_select_function": (c_char_p, c_void_p, c_size_t, POINTER(c_char_p)),
    "meshc_write_state": (c_char_p, c_void_p, c_size_t, POINTER(CArray)),
    "meshc_read_state": (c_char_p, c_void_p, c_size_t, POINTER(c_void_p)),
}

# One that was stored before there were caches lacks this too.
_CACHE_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "meshc_assume_position": (c_char_p, c_void_p, c_int64),
}

_CURE = (
    "point CXX at a compiler whose programs run with this Python, and MESHC_CACHE_DIR at a folder "
    "from which programs may run"
)

# As runtime_cpp/program/session.cpp words a failed check of the compiler's work.
_FAULT_ENDING = b"a fault in meshc, not in your model or options; please report it with both."

_library: ctypes.CDLL | None = None


def load_library(progress: BuildProgress | None = None) -> ctypes.CDLL:
    """Loads it once for the process, after building it if the cache lacks it."""
    global _library
    _library = _library or _load(flatbuffer_runner(progress or BuildProgress()).library)
    return _library


def library_for(path: Path, custom_ops: CustomOps) -> ctypes.CDLL:
    """What runs a .mfb file: the plug-in of these ops, or the one beside it, or the runtime."""
    if custom_ops:
        return _load(custom_plugin(custom_ops, BuildProgress()))

    library, plugin = load_library(), c_char_p()
    library.meshc_plugin_for(os.fsencode(path), byref(plugin))
    if plugin.value is None:
        return library
    return _load(Path(os.fsdecode(plugin.value)), "compile the model again on this machine")


def knows_modules(library: ctypes.CDLL) -> bool:
    return all(hasattr(library, name) for name in _MODULE_SIGNATURES)


def knows_caches(library: ctypes.CDLL) -> bool:
    return all(hasattr(library, name) for name in _CACHE_SIGNATURES)


def _load(path: Path, cure: str = _CURE) -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(str(path.absolute()))
        signatures = _SIGNATURES | (_MODULE_SIGNATURES if knows_modules(library) else {})
        signatures |= _CACHE_SIGNATURES if knows_caches(library) else {}
        functions = [getattr(library, name) for name in signatures]
    except (OSError, AttributeError) as error:
        raise MeshcError(f"cannot load the runtime: {error}; {cure}") from error

    for function, (result, *arguments) in zip(functions, signatures.values(), strict=True):
        function.restype, function.argtypes = result, arguments
        if result is c_char_p:
            function.errcheck = _raise_failure
    return library


def _raise_failure(message: bytes | None, *_: object) -> None:
    if message is not None:
        kind = InternalError if message.endswith(_FAULT_ENDING) else MeshcError
        raise kind(message.decode(errors="replace"))
