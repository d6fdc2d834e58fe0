"""Emitted C++ builds without warnings, and computes and counts exactly as the flatbuffer does."""

import numpy as np

from meshc.api import load_lowered
from meshc.emitting import compile_to_cpp
from meshc.execution import Mode
from meshc.frontends.common.tensor import Tensor
from meshc.ir.builder import Builder
from meshc.ir.program import Program
from meshc.pipeline import Options, lower
from meshc.toolchain import find_compiler
from meshc_dialects.support import ElementType, TensorType
from support.control import ControlProgram, for_loop
from support.models import assert_matches, random_floats, reference
from support.programs import REPOSITORY, Executable, succeed
from support.stacks import decoder, encoder, tangled


def counts(stats):
    ops = [op | {"host_us": 0} for op in stats["ops"]]
    return stats | {"host_ms": 0, "ops": ops}


class BothBackEnds:
    def __init__(self, make_model, folder, **options):
        compile_to_cpp(make_model(), folder, Options(**options))
        self.executable = Executable(folder / "model")
        self.text = (folder / "model.cpp").read_text()
        self.program = lower(make_model(), Options(**options))

        includes = [f"-I{REPOSITORY / root}" for root in ("runtime_cpp", "generated/cpp")]
        flags = ["-std=c++20", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", *includes]
        succeed(*find_compiler().command, *flags, folder / "model.cpp")

    def run(self, inputs, function="main"):
        """The executable's outputs, which include the final state."""
        run = self.executable.run(inputs, "--checked", "--entry", function)

        with load_lowered(self.program, "model", mode=Mode.CHECKED) as compiled:
            inputs = dict(inputs)
            for op in self.program.state:
                if op.symbol in inputs:
                    compiled.state[op.symbol] = inputs.pop(op.symbol)
            outputs = compiled.run(function, inputs)

            assert_matches({name: run.outputs[name] for name in outputs}, outputs, tolerance=0)
            assert counts(run.stats) == counts(compiled.stats)
        return run.outputs


def test_functions_with_stacks_of_all_kinds(tmp_path):
    samples = {"encode": encoder(8, activations=("Tanh", "Relu")), "decode": decoder(5)}
    samples |= {f"tangle{seed}": tangled(seed) for seed in range(6)}
    for each in samples["encode"].model.graph.node:
        each.name += '"\\ */ é\0??/'

    both = BothBackEnds(lambda: {name: each.model for name, each in samples.items()}, tmp_path)

    for phrase in ("= encode_layer(", "decode_layer(", "std::tie(", "_addresses[index"):
        assert phrase in both.text
    for name, sample in samples.items():
        assert_matches(both.run(sample.inputs, name), reference(sample.model, sample.inputs))


def test_layers_with_state_of_their_own_on_a_mesh(tmp_path):
    sample = decoder(5)
    state = [f"past.{index}=present.{index}" for index in range(5)]

    both = BothBackEnds(lambda: sample.model, tmp_path, state=state, target="n300", parallel="data")

    assert "all_past[index]" in both.text
    assert_matches(both.run(sample.inputs), reference(sample.model, sample.inputs))


def test_loops_branches_and_state(tmp_path):
    case = ControlProgram(113)
    inputs = {name: case.array() for name in "xab"}

    both = BothBackEnds(case.build, tmp_path, state=case.STATE)

    for phrase in ("ForLoop", "WhileLoop", "Branch"):
        assert phrase in both.text
    expected = dict(zip(("y", "next_a", "next_b"), case.expected(**inputs), strict=True))
    assert_matches(both.run(inputs), expected, tolerance=0)


def test_a_stack_in_a_loop_and_loops_in_a_stack(tmp_path):
    x = random_floats(32, 32)
    weights = [random_floats(32, 32, seed=seed, scale=0.3) for seed in range(10)]

    def build():
        program = Program.empty()
        builder = Builder(program, node="step")
        value = Tensor(builder, program.add_input("x", TensorType(x.shape, ElementType.f32)))
        factors = [Tensor(builder, builder.constant(each)) for each in weights]

        def all_layers(carried):
            for factor in factors:
                carried = [carried[0] @ factor]
            return carried

        carried = for_loop(builder, 2, [value], all_layers)
        for factor in factors:
            carried = for_loop(builder, 3, carried, lambda c, f=factor: [c[0] @ f])
            carried = [carried[0] @ factor]
        program.set_outputs({"y": carried[0].value})
        return program

    both = BothBackEnds(build, tmp_path)

    assert both.text.count("ForLoop loop") < 5
    assert "layer_2(" in both.text
    factors = [x, *weights, *weights, *(each for each in weights for _ in range(4))]
    assert_matches(both.run({"x": x}), {"y": np.linalg.multi_dot(factors)}, tolerance=1e-4)
