"""Models on the Hugging Face hub, through a stand-in for its client that fills a cache alike."""

import sys
from hashlib import sha256

import huggingface_hub
import onnx
import pytest
from huggingface_hub.errors import LocalEntryNotFoundError

from meshc.errors import MeshcError
from meshc.frontends import load_model, open_model
from support.importing import assert_same, execute, random, single_node

X, WEIGHT = random(2, 20), random(20, 30)


def model_files(file="model.onnx", weight=WEIGHT, location="weights.data"):
    model = single_node("MatMul", [X, weight], constants=[1])[0]
    (tensor,) = model.graph.initializer
    onnx.external_data_helper.set_external_data(tensor, location)
    tensor.ClearField("raw_data")

    folder, slash, _ = file.rpartition("/")
    return {file: model.SerializeToString(), f"{folder}{slash}weights.data": weight.tobytes()}


class Hub:
    def __init__(self, cache):
        self.cache, self.repository = cache, cache / "models--owner--repo"
        self.commits, self.references = {}, {}

        # The suffixes of the files that go to the store which all repositories share.
        self.shared = (".onnx", ".data")

    def push(self, files, reference="main"):
        commit = f"{len(self.commits):040x}"
        self.commits[commit], self.references[reference] = files, commit
        return commit

    def commit_of(self, revision):
        return self.references.get(revision or "main", revision)

    def list_files(self, name, revision=None):
        return list(self.commits[self.commit_of(revision)])

    def download(self, name, file, revision=None):
        commit = self.commit_of(revision)
        if file not in self.commits[commit]:
            raise LocalEntryNotFoundError(file)

        content = self.commits[commit][file]
        digest = sha256(content).hexdigest()
        chain = [self.repository / "snapshots" / commit / file, self.repository / "blobs" / digest]
        if file.endswith(self.shared):
            chain.append(self.cache / "blobs" / digest[:2] / digest)

        for path, target in zip(chain, [*chain[1:], None], strict=True):
            path.parent.mkdir(parents=True, exist_ok=True)
            if not path.exists():
                path.symlink_to(target) if target else path.write_bytes(content)
        return str(chain[0])


@pytest.fixture
def hub(tmp_path, monkeypatch):
    hub = Hub(tmp_path / "cache")
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", hub.download)
    monkeypatch.setattr(huggingface_hub, "list_repo_files", hub.list_files)
    return hub


def assert_multiplies(model, weight=WEIGHT):
    assert_same(execute(load_model(model), {"x0": X})["y0"], X @ weight)


@pytest.mark.parametrize(
    "address, file",
    [
        ("hf:owner/repo", "onnx/model.onnx"),
        ("hf:owner/repo", "export/net.onnx"),
        ("hf:owner/repo/small", "small/model.onnx"),
        ("hf:owner/repo/small/net.onnx", "small/net.onnx"),
        ("hf:owner/repo@main/small/net.onnx", "small/net.onnx"),
    ],
)
def test_the_hub_gives_the_model_and_its_data(hub, address, file):
    hub.push(model_files(file))
    source = open_model(address)

    assert source.path.as_posix().endswith(file)
    assert_multiplies(source)


@pytest.mark.parametrize("shared", [(), (".onnx",), (".data",), (".onnx", ".data")])
def test_model_and_data_may_lie_in_either_store_of_the_cache(hub, shared):
    hub.shared = shared
    hub.push(model_files("onnx/model.onnx"))

    assert_multiplies("hf:owner/repo")
    assert_multiplies(open_model("hf:owner/repo").path)


def test_data_cannot_leave_the_snapshot_by_name(hub):
    hub.push(model_files("onnx/model.onnx", location="../weights.data"))
    with pytest.raises(MeshcError, match="not inside the model's folder"):
        load_model("hf:owner/repo")


def test_a_link_cannot_lead_from_the_cache_to_another_file(hub):
    hub.push(model_files())
    path = open_model("hf:owner/repo").path
    (hub.cache / "private").write_bytes(WEIGHT.tobytes())
    path.with_name("weights.data").unlink()
    path.with_name("weights.data").symlink_to(hub.cache / "private")

    with pytest.raises(MeshcError, match="not inside the model's folder"):
        load_model(path)


@pytest.mark.parametrize(
    "reference, written",
    [("v1", "v1"), ("refs/pr/3", "refs/pr/3"), ("old/one", "old%2Fone"), ("v1", "0" * 40)],
)
def test_a_revision_pins_model_and_data(hub, reference, written):
    hub.push(model_files("net.onnx"), reference)
    hub.push(model_files("net.onnx", -WEIGHT))

    assert_multiplies(f"hf:owner/repo@{written}")
    assert_multiplies(f"hf:owner/repo@{written}/net.onnx")
    assert_multiplies("hf:owner/repo", -WEIGHT)


def test_the_data_is_that_of_the_model_even_if_the_branch_moves(hub, monkeypatch):
    def download_and_push(*arguments, **options):
        path = hub.download(*arguments, **options)
        hub.push(model_files(weight=-WEIGHT))
        return path

    hub.push(model_files())
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download_and_push)
    assert_multiplies("hf:owner/repo")


@pytest.mark.parametrize(
    "address, files, message",
    [
        ("hf:repo", [], "not of the form hf:OWNER/REPO"),
        ("hf:owner/repo@", [], "not of the form hf:OWNER/REPO"),
        ("hf:owner/repo@..%2Fother", [], "not of the form hf:OWNER/REPO"),
        ("hf:owner/repo/../model.onnx", [], "not of the form hf:OWNER/REPO"),
        ("hf:owner/repo@missing", [], "cannot fetch from hf:owner/repo@missing"),
        ("hf:owner/repo", ["model.safetensors"], "found no ONNX model"),
        ("hf:owner/repo", ["a.onnx", "b.onnx"], "choose one:\n  hf:owner/repo/a.onnx\n"),
        ("hf:owner/repo", ["a.onnx", "b.onnx", "config.json"], "  hf:owner/repo/config.json, for"),
        ("hf:owner/repo", ["model.onnx"], "lacks weights.data"),
    ],
)
def test_hub_problems_are_explained(hub, address, files, message):
    hub.push(dict.fromkeys(files, model_files()["model.onnx"]))
    with pytest.raises(MeshcError, match=message):
        open_model(address)


def test_the_hub_needs_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(MeshcError, match=r"pip install 'meshc\[hub\]'"):
        open_model("hf:owner/repo")
