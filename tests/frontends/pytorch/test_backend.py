"""`torch.compile(module, backend="meshc")`."""

import copy
import tomllib
from importlib.metadata import EntryPoint

import pytest
import torch
from torch import nn

from meshc import MeshcError
from meshc.torch_backend import Backend, latest_program
from support.programs import REPOSITORY
from support.pytorch import random


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(8, 8), nn.ReLU())
        self.register_buffer("calls", torch.ones(()))

    def forward(self, x):
        self.calls += 1
        y = self.layers(x).T
        return y * self.calls if y.sum() > 0 else y  # Python's branch breaks the graph.


def test_the_entry_point_is_the_back_end():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    value = project["entry-points"]["torch_dynamo_backends"]["meshc"]
    assert EntryPoint("meshc", value, "").load() is Backend


def test_it_follows_graph_breaks_shapes_buffers_and_changed_weights():
    module = Net()
    eager, compiled = copy.deepcopy(module), torch.compile(module, backend=Backend)
    with torch.no_grad():
        for rows in (3, 5):
            torch.testing.assert_close(compiled(random(rows, 8)), eager(random(rows, 8)))
        for each in (module, eager):
            each.layers[0].weight.data *= 2
        torch.testing.assert_close(compiled(random(5, 8)), eager(random(5, 8)))
    assert module.calls == 4


def test_it_takes_options_keeps_names_and_refuses_a_backward_pass():
    module = Net().layers
    wrapped = nn.Sequential(module)
    y = torch.compile(wrapped, backend=Backend, options={"target": "p150"})(random(3, 8))

    torch.testing.assert_close(y, module(random(3, 8)))
    assert latest_program().stats["target"] == "p150"
    assert "0.0" in {op["name"] for op in latest_program().stats["ops"]}
    with pytest.raises(MeshcError, match="only forward passes"):
        y.sum().backward()


def test_numbers_that_change_between_calls_and_graphs_without_results():
    def function(x, slope):
        x.exp()
        torch._dynamo.graph_break()
        return nn.functional.softplus(x, slope) * slope

    compiled, x = torch.compile(function, backend=Backend), random(4)
    for slope in (0.5, 1.5, 2.5):
        torch.testing.assert_close(compiled(x, slope), function(x, slope))
