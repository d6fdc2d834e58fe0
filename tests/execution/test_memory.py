"""A long-lived model holds on to nothing from its calls."""

import gc
import os
import sys
from pathlib import Path

import pytest

import meshc
from support.checkpoints import random_ids, write_checkpoint
from support.samples import transformer_block


def resident_bytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_thousand_calls_do_not_grow_memory():
    block = transformer_block()
    outside = block.inputs | {"ids": block.inputs["ids"] + 90}

    def call(times):
        for number in range(times):
            program(block.inputs)
            if number % 50 == 0:
                assert program.stats["ops"]
                with pytest.raises(meshc.MeshcError, match="out of range"):
                    program(outside)

    def growth():
        before = resident_bytes()
        call(1000)
        return resident_bytes() - before

    with meshc.compile(block.model, threads=1) as program:
        call(101)

        # One call's outputs alone take 12 kB. A leak shows each time; other libraries' memory not.
        assert any(growth() < 2**20 for _ in range(3))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_nor_do_a_thousand_decode_steps(tmp_path):
    write_checkpoint(tmp_path, "llama")

    def decode():
        for _ in range(25):
            decoder.prefill([random_ids(5)] * 2)
            for token in random_ids(40):
                decoder.step([token, token])

    with meshc.compile_decoder(tmp_path, batch=2, context=48) as decoder:
        decode()
        before = resident_bytes()
        decode()
        assert resident_bytes() - before < 2**19
