""".pt2 files on the command line: running, reporting, checking, and what they must not execute."""

import io
import json
import pickle
import zipfile
from collections import OrderedDict, namedtuple
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from meshc.frontends.torch.node import LOWERINGS
from support.programs import assert_refused, meshc, succeed
from support.pytorch import Function, assert_matches, random, save

Result = namedtuple("Result", "scores")
torch.utils._pytree._register_namedtuple(Result, serialized_type_name="tests.Result")


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        layers = OrderedDict(up=nn.Linear(8, 16), act=nn.Tanh(), down=nn.Linear(16, 4))
        self.mlp = nn.Sequential(layers)
        self.register_buffer("total", torch.full((4,), 3.0))

    def forward(self, x):
        self.total += self.mlp(x).sum(0)
        return Result(self.total * 2)


class Planted:
    """Unpickling it leaves a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    path = tmp_path_factory.mktemp("net") / "net.pt2"
    return save(Net(), (random(2, 8),), path, dynamic_shapes=[{0: torch.export.Dim("batch")}])


def edited(source, path, changes):
    """A copy, compressed as by a zip tool, in which the members with these endings are changed."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            change = next((f for ending, f in changes.items() if name.endswith(ending)), bytes)
            new.writestr(name, change(old.read(name)))
    return path


def test_a_file_runs_with_its_buffers_as_state(net, tmp_path):
    module, x = Net(), random(5, 8)
    np.savez(tmp_path / "x.npz", x=x)
    files = "--inputs", tmp_path / "x.npz", "--outputs", tmp_path / "y.npz"
    result = meshc("run", net, *files, "--repeat", 2)

    assert result.exit_code == 0, result.output
    module(x)
    assert_matches(dict(np.load(tmp_path / "y.npz")), [module(x), module.total])
    assert list(np.load(tmp_path / "y.npz")) == ["scores", "total"]


@pytest.mark.slow
def test_the_executable_names_the_modules_and_starts_from_the_buffers(net, tmp_path):
    module, x, out = Net(), random(2, 8), tmp_path / "out"
    assert meshc("compile", net, "-o", out).exit_code == 0
    assert '"mlp.up"' in (out / "model.cpp").read_text()

    np.save(tmp_path / "x.npy", x)
    succeed(out / "model", "--inputs", tmp_path, "--outputs", tmp_path / "y")
    assert_matches({"scores": np.load(tmp_path / "y" / "scores.npy")}, module(x))


def test_check_names_the_module_that_departs(net, monkeypatch):
    result = meshc("check", net)
    assert result.exit_code == 0, result.output
    assert "Compared with eager PyTorch, with seed 0 for x\n" in result.stdout

    sound = LOWERINGS["tanh"]
    faulty = sound._replace(function=lambda node: sound.function(node) * 1.01)
    monkeypatch.setitem(LOWERINGS, "tanh", faulty)
    result = meshc("check", net)
    assert result.exit_code == 1
    assert "The first node that departs is mlp.act (tanh)" in result.stdout


def test_a_file_from_the_meta_device_gives_a_report(tmp_path):
    with torch.device("meta"):
        module = nn.Sequential(OrderedDict(up=nn.Linear(4096, 8192), down=nn.Linear(8192, 4096)))
        path = save(module, (torch.empty(32, 4096),), tmp_path / "large.pt2")
    result = meshc("report", path, "--layout", "up=dram", "--stats", tmp_path / "stats.json")

    assert result.exit_code == 0, result.output
    statistics = json.loads((tmp_path / "stats.json").read_text())
    assert statistics["dram_weight_bytes"] >= 2 * 4096 * 8192 * 4
    assert {"up", "down"} <= {op["name"] for op in statistics["ops"]}
    assert_refused(meshc("compile", path, "-o", tmp_path / "out", "--no-build"), "meta device")


def test_a_graph_past_the_limits_is_refused_before_it_is_loaded(net, tmp_path, monkeypatch):
    def lengthened(text):
        return text.replace(b'"nodes": [', b'"nodes": [' + b"{}," * 200_000, 1)

    long = edited(net, tmp_path / "long.pt2", {"models/model.json": lengthened})
    assert_refused(meshc("report", long), "over 200,000 nodes")
    monkeypatch.setattr("meshc.frontends.torch.archive.MAX_JSON_BYTES", 1 << 19)
    assert_refused(meshc("report", long), "model.json is larger than")


def test_no_pickle_runs_without_the_users_word(net, tmp_path):
    marker, stream = tmp_path / "ran", io.BytesIO()
    samples = {"sample_inputs/model.pt": lambda _: pickle.dumps(Planted(marker))}
    assert meshc("report", edited(net, tmp_path / "samples.pt2", samples)).exit_code == 0

    with zipfile.ZipFile(net) as archive:
        config = json.loads(archive.read("net/data/weights/model_weights_config.json"))
    entry = config["config"]["total"]
    entry["use_pickle"] = True
    total = Net().total
    total.note = Planted(marker)
    torch.save(total, stream)
    changes = {
        "weights_config.json": lambda _: json.dumps(config),
        f"/{entry['path_name']}": lambda _: stream.getvalue(),
    }
    path = edited(net, tmp_path / "weights.pt2", changes)

    assert_refused(meshc("report", path), "'total' as a pickle", "--allow-pickle")
    assert not marker.exists()
    assert meshc("check", path, "--allow-pickle").exit_code == 0
    assert marker.exists()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"expr_str": "', "\"expr_str\": \"open('MARKER', 'w') and "),
        ("torch.ops.aten.tanh.default", "torch.os.system"),
        ("torch.ops.aten.tanh.default", "torch.ops.aten.from_file.default"),
        ('"name": "x"', "\"name\": \"x=open('MARKER', 'w')\""),
        ('"parameter_name": "', '"parameter_name": "a\\", open(\'MARKER\', \'w\'), \\"'),
    ],
)
def test_code_in_the_graph_is_refused(net, tmp_path, old, new):
    new = new.replace("MARKER", str(tmp_path / "ran"))
    change = {"models/model.json": lambda data: data.replace(old.encode(), new.encode())}

    assert_refused(meshc("report", edited(net, tmp_path / "bad.pt2", change)), "might run code")
    assert not (tmp_path / "ran").exists()


def test_custom_ops_that_are_not_registered_are_listed_with_the_others(tmp_path):
    module = nn.Sequential(nn.Tanh(), Function(torch.lgamma))
    path = save(module, (random(3),), tmp_path / "model.pt2")
    change = {"models/model.json": lambda data: data.replace(b"ops.aten.tanh", b"ops.shop.fancy")}

    result = meshc("report", edited(path, tmp_path / "custom.pt2", change))
    assert_refused(result, "shop.fancy.default: 0\n", "aten.lgamma: 1\n")


def test_other_files_are_refused(net, tmp_path):
    path = tmp_path / "model.pt2"
    assert_refused(meshc("report", path), "cannot read")
    torch.save(Net().state_dict(), path)
    assert_refused(meshc("report", path), "not with torch.save")
    path.write_bytes(net.read_bytes()[:2000])
    assert_refused(meshc("report", path), "is damaged")
