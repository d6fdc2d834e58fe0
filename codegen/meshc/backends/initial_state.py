"""The end of weights.bin, which holds the first values of state that does not start as zeros."""

import struct

from meshc.backends.laid_out import LaidOutProgram
from meshc.ir.initial_state import initial_bytes

_ALIGNMENT = 8


def initial_state_section(program: LaidOutProgram) -> bytes:
    """For each such tensor: its position in the state, its size, and its padded bytes."""
    entries = []
    for position, state in enumerate(program.state):
        if (data := initial_bytes(program.functions, state.symbol)) is not None:
            entries += [
                struct.pack("<2Q", position, len(data)),
                data,
                bytes(-len(data) % _ALIGNMENT),
            ]
    return b"".join(entries)
