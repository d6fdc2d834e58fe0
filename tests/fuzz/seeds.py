"""For each fuzzer, the files that it starts from and the tokens that it may splice in."""

import io
import re
import struct
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from meshc.emitting import compile_to_flatbuffer
from meshc.passes.tile.layouts.requests import WORDS
from meshc.pipeline import Options
from meshc.spec.loading.expressions import BUILTIN_FUNCTIONS
from meshc.spec.loading.syntax import OPERATORS
from support.models import make_model, node, random_floats
from support.samples import echo_model, transformer_block


def npy():
    files = []
    for number, array in enumerate(echo_model().inputs.values()):
        file = io.BytesIO()
        np.lib.format.write_array(file, array.copy("CF"[number % 2]), (1 + number % 3, 0))
        files.append(file.getvalue())
    return files, ["True", "False", "'>i4'", "'|O'", "[", "0,", "L", f"{2**63 - 1},", f"{2**32},"]


def weights():
    def file(banks, size, chips_with_shards=()):
        stride = -(-size // 4096) * 4096
        shard = 4096 + banks * stride
        directory = shard + 4096 if chips_with_shards else 0
        entries = [struct.pack("<4Q", 0, chip, shard, size) for chip in chips_with_shards]

        version = 2 if entries else 1
        fields = (version, banks, size, stride, 7, directory, len(entries))
        header = struct.pack("<8s7Q", b"MESHCWTS", *fields).ljust(directory or shard, b"\0")
        return bytes([banks - 1, size, 0]) + header + b"".join(entries)

    files = [file(1, 0), file(1, 32), file(2, 224), file(1, 32, [1]), file(2, 64, [1, 3])]
    return files, ["version https://git-lfs"]


def flatbuffer():
    nodes = [node("Conv", ["x", "w"], "conv"), node("MaxPool", ["conv"], "y", kernel_shape=[2, 2])]
    image, filters = random_floats(2, 3, 9, 9), random_floats(4, 3, 3, 3)
    convolution = make_model(nodes, {"x": image}, ["y"], {"w": filters})

    files = []
    for model, options in [
        (transformer_block().model, Options(dtype="bfp8")),
        (convolution, Options()),
        (convolution, Options(target="n300")),
    ]:
        with TemporaryDirectory() as folder:
            compile_to_flatbuffer(model, Path(folder, "out"), options, build=False)
            files.append(Path(folder, "out", "model.mfb").read_bytes())

    names = {name.decode() for file in files for name in re.findall(rb"meshc\.\w+", file)}
    return files, sorted(names)


def layouts():
    texts = [
        "fc1=l1:block_sharded:4x4",
        "a=b=width_sharded:1x2:shard_256x320",
        "/x/Add=4X4 : Block-Sharded : L1:tile:row_major",
        "y=dram:single_bank:flat:bfp8",
        "y=host",
    ]
    tokens = [*WORDS, *(f":{word}" for word in WORDS), "=", ":4x4", ":shard_32x64", "\u00d7"]
    return [text.encode() for text in texts], tokens


def expressions():
    texts = [
        "0a // b % 3 + ceil_div(a, b) > -abs(a - b) * 2",
        "2[v * 2 for v in values[a:b] if v != a] + sorted(values) + range(1, b)",
        "0all(6 // v > 1 for v in values) != any(v in x.shape for v in values[:-1])",
        "0maybe is None or (maybe if a < b <= 3 else values[0]) == x.rank",
        "0is_float(x.element) and x.element != ElementType.f16 and not word in ['a', '{}']",
        "0Ink.Red in ink & Ink.Blue | Ink() or dye.strength / 2.5 >= max(f, 1e3)",
        "3min(max(x, f), 6) * tanh(x) if x > 0 else exp(-x) / 2 + (f < x <= 1)",
        "1{a} of {values[0]} in {{{x.shape}}} and {dye}",
    ]
    tokens = [*OPERATORS.values(), *(f"{name}(" for name in sorted(BUILTIN_FUNCTIONS)), "None"]
    tokens += sorted({word for text in texts for word in re.findall(r"[\w.]+", text[1:])})
    return [text.encode() for text in texts], tokens
