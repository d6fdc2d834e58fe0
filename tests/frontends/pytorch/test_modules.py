"""Modules and exported programs in Python: arguments, names, state and control flow."""

import copy
import sys

import pytest
import torch
from torch import nn
from torch._higher_order_ops import scan, while_loop

import meshc
from meshc import MeshcError
from meshc.errors import Note
from meshc.frontends import load_model
from meshc_dialects import meshc as ops
from support.programs import succeed
from support.pytorch import Function, assert_matches, random


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(nn.Sequential(nn.Linear(8, 8), nn.GELU()) for _ in range(2))

    def forward(self, x, past, doubled=False):
        for block, earlier in zip(self.blocks, past["layers"], strict=True):
            x = block(x) + earlier
        return {"logits": x * 2 if doubled else x, "extras": (None, x.sum()), "cache": object()}


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("position", torch.tensor([1]))
        self.register_buffer("cache", torch.zeros(4, 8))

    def forward(self, x):
        self.cache.index_copy_(0, self.position, x)
        self.position += 1
        return self.cache.sum(0)


def test_a_module_is_called_as_its_forward_is():
    module, x = Tagger().bfloat16(), random(3, 8).bfloat16().requires_grad_()
    past = {"layers": [x.detach() + 1] * 2}
    with pytest.warns(Note, match="the result's object is left out"):
        program = meshc.compile(module, inputs={"past": past, "x": x, "doubled": True})
    assert list(program.inputs) == ["x", "past.layers.0", "past.layers.1"]
    assert list(program.outputs) == ["logits", "extras.1"]

    past = {"layers": [x.detach() + 1, x.detach() - 1]}
    assert_matches(program(x, past, doubled=True), module(x, past, True), 2e-2)
    assert {"blocks.0.0", "blocks.1.0"} <= {op["name"] for op in program.stats["ops"]}
    with pytest.raises(MeshcError, match="exported with doubled=True"):
        program(x, past, False)
    with pytest.raises(MeshcError, match=r"samples for Tagger.forward\(x, past, doubled\)"):
        meshc.compile(module)


def test_mutated_buffers_are_state_that_all_functions_share():
    module, x = Counter(), random(1, 8)
    reader = Function(lambda x, cache: cache * x, cache=module.cache)
    program = meshc.compile({"write": module, "read": reader}, inputs={"write": x, "read": x})
    assert program.state["position"] == 1
    assert module.position == 1

    for step in range(2):
        assert_matches(program.run("write", x + step), module(x + step))
    assert_matches(dict(program.state), [module.position, module.cache])
    assert_matches(program.run("read", x), reader(x))


def test_a_buffer_that_is_also_reached_another_way_is_one_tensor():
    total, x = torch.ones(3), random(3)
    module = Function(lambda x, kept: total.add_(x) + kept, kept=total)
    program = meshc.compile(module, inputs=x)

    assert list(program.state) == ["kept"]
    for _ in range(2):
        assert_matches(program(x), module(x))


def test_batch_norm_in_training_updates_its_statistics():
    module, x = nn.BatchNorm1d(4), random(6, 4)
    program = meshc.compile(module, inputs=x)

    assert_matches(program(x), module(x))
    assert_matches(dict(program.state), list(module.buffers()))


def test_cond_and_while_loop_stay_control_flow():
    def model(x, grow):
        def step(count, x):
            return count + 1, torch.cond(
                x[0, 0] > 0, lambda x: x + grow(x).abs(), lambda x: x * -2, (x,)
            )

        count, x = while_loop(lambda _, x: x.abs().sum() < 100, step, (torch.tensor(0), x))
        return count, *scan(lambda total, row: (total + row, total * row), x[0].clone(), x)

    module, x = Function(model, grow=nn.Linear(4, 4)).requires_grad_(False), random(3, 4)
    exported = torch.export.export(module, (x,))
    imported = load_model(exported).ops()
    assert {ops.WhileOp, ops.IfOp} <= set(map(type, imported))
    assert [op.node for op in imported if isinstance(op, ops.MatmulOp)] == ["grow"]

    program = meshc.compile(exported)
    for each in (x, -x, x * 100):
        assert_matches(program(each), exported.module()(each))


def test_dynamic_sizes_come_from_dims_or_samples_and_keep_their_guards():
    class Halves(nn.Module):
        def forward(self, x, y):
            return x.view(-1, 2).sum(1) / x.shape[0] + y

    n = torch.export.Dim("n", max=8)
    exported = torch.export.export(Halves(), (random(6), random(3)), dynamic_shapes=[[2 * n], [n]])
    x, y = random(10), random(5)
    assert_matches(meshc.compile(exported, dims={"x:0": 10})(x, y), Halves()(x, y))

    with pytest.raises(MeshcError, match=r"'x:0' cannot be 6, since .* x:0 = 2\*s"):
        meshc.compile(exported, inputs=(random(6), y))
    with pytest.raises(MeshcError, match="cannot be 18, since the model was exported for"):
        meshc.compile(exported, dims={"y:0": 9})


def test_a_size_on_which_python_has_branched_is_refused():
    class Branches(nn.Module):
        def forward(self, x):
            return x + 1 if x.shape[0] % 3 == 0 else x

    shapes = [[torch.export.Dim.AUTO]]
    exported = torch.export.export(Branches(), (random(6),), dynamic_shapes=shapes)
    with pytest.raises(MeshcError, match="exported for sizes with"):
        meshc.compile(exported, dims={"x:0": 7})


def test_a_branch_of_python_on_data_specialises_the_program():
    module = Function(lambda x, mask: x * 2 if mask.all() else x * mask)
    x, mask = random(3), torch.ones(3, dtype=torch.bool)
    with pytest.warns(Note, match="specialised on input 'args_1'"):
        program = meshc.compile(module, inputs=(x, mask))

    assert_matches(program(x + 1, mask), module(x + 1, mask))
    with pytest.raises(MeshcError, match="has another value than the program is specialised on"):
        program(x, ~mask)


def test_all_unsupported_ops_come_in_one_message_with_their_modules():
    layers = {"a": Function(torch.lgamma), "b": Function(torch.det), "c": nn.Dropout()}
    module = nn.Sequential(Function(lambda x, a, b, c: b(a(c(x))), **layers)).train()
    with pytest.raises(MeshcError) as refusal:
        meshc.compile(module, inputs=random(3, 3))

    for phrase in ("aten.lgamma: 0.a\n", "det: 0.b\n", "module.eval() before exporting): 0.c\n"):
        assert phrase in str(refusal.value)


def test_a_meta_module_can_be_estimated_but_not_run():
    real, x = nn.Sequential(nn.Linear(64, 96), nn.ReLU()), random(32, 64)
    meta = copy.deepcopy(real).to("meta")
    estimate, program = (
        meshc.compile(meta, inputs=x.to("meta"), dry_run=True),
        meshc.compile(real, inputs=x),
    )
    estimate()
    program(x)

    assert estimate.stats["device_ns"] == program.stats["device_ns"] > 0
    with pytest.raises(MeshcError, match=r"0\.weight is on PyTorch's meta device"):
        meshc.compile(meta, inputs=x.to("meta"))


def test_nothing_else_imports_torch():
    script = "import sys, meshc.api, meshc.check, meshc.cli; assert 'torch' not in sys.modules"
    succeed(sys.executable, "-c", script)
