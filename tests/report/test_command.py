"""`meshc report`: its summary, its files, and the trace."""

import json
import re
from collections import defaultdict
from itertools import pairwise

import numpy as np
import pytest

from meshc.report import render_page, summarise, title_of
from support.models import make_model, node, random_floats, save
from support.programs import REPOSITORY, assert_refused, execute, meshc
from support.reports import HOSTILE


def small_model():
    """The sum needs `first` again, so that stays live beside what follows it."""
    nodes = [
        node("MatMul", ["x", "w"], "first", HOSTILE),
        node("Softmax", ["first"], "soft"),
        node("MatMul", ["soft", "v"], "unscaled"),
        node("Mul", ["unscaled", "scale"], "second"),
        node("Add", ["first", "second"], "sum"),
        node("Transpose", ["sum"], "y", perm=[1, 0]),
    ]
    weights = {"w": random_floats(1024, 512), "v": random_floats(512, 512)}
    weights["scale"] = random_floats(512)
    return make_model(nodes, {"x": ("f4", (256, 1024))}, ["y"], weights)


def report(model, folder, *options):
    files = ["-o", folder / "r.html", "--stats", folder / "s.json", "--trace", folder / "t.json"]
    result = meshc("report", model, *files, *options)
    assert result.exit_code == 0, result.output
    return result.stdout, json.loads((folder / "s.json").read_text())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    model = save(small_model(), folder / "m.onnx")
    summary, _ = report(model, folder, "--target", "t3000", "--submesh", "1x1")
    (folder / "summary.txt").write_text(summary)
    return folder


@pytest.fixture(scope="module")
def stats(folder):
    return json.loads((folder / "s.json").read_text())


def test_the_summary_labels_estimates_and_defuses_names(tmp_path):
    summary, _ = report(save(small_model(), tmp_path / "m.onnx"), tmp_path)
    assert "Estimated time" in summary and "not measurements" in summary
    assert re.search(r"Uncalibrated +[1-9]\d%", summary), "f32 arithmetic was not measured"
    assert "\x1b" not in summary and "\\x1b[2J" in summary


def test_an_uncalibrated_target_is_named(folder, tmp_path):
    summary, _ = report(folder / "m.onnx", tmp_path, "--target", "galaxy")
    assert "galaxy is uncalibrated" in " ".join(summary.split())


@pytest.mark.parametrize("dtype", ["f32", "bfp8"])
def test_the_weight_file_may_be_absent(tmp_path, dtype):
    model = save(small_model(), tmp_path / "m.onnx", save_as_external_data=True, location="w.bin")
    _, present = report(model, tmp_path, "--dtype", dtype)
    (tmp_path / "w.bin").unlink()
    _, absent = report(model, tmp_path, "--dtype", dtype)

    assert absent["device_ns"] == present["device_ns"] > 0
    compiled = meshc("compile", model, "-o", tmp_path / "out", "--no-build", "--dtype", dtype)
    assert_refused(compiled, "w.bin")


def test_a_flatbuffer_reports_what_its_run_counts(folder, tmp_path):
    out = tmp_path / "out"
    assert meshc("compile", folder / "m.onnx", "-o", out, "--emit", "flatbuffer").exit_code == 0
    np.save(tmp_path / "x.npy", random_floats(256, 1024))
    files = ["--inputs", tmp_path, "--trace", tmp_path / "real.json"]
    assert execute(out / "meshc-run", out / "model.mfb", *files).returncode == 0

    (out / "weights.bin").unlink()
    report(out / "model.mfb", tmp_path)
    assert (tmp_path / "t.json").read_text() == (tmp_path / "real.json").read_text()


def test_live_tensors_span_their_uses(stats):
    names = [op["name"] for op in stats["ops"]]
    (first,) = (t for t in stats["l1_tensors"] if names[t["first_op"]] == HOSTILE)
    last_product = max(index for index, op in enumerate(stats["ops"]) if op["op"] == "matmul")
    assert first["last_op"] == last_product

    for index, op in enumerate(stats["ops"]):
        live = [t["bytes"] for t in stats["l1_tensors"] if t["first_op"] <= index <= t["last_op"]]
        assert sum(live) < op["l1_peak_bytes"]


def test_the_trace_follows_the_trace_event_format(folder, stats):
    events = json.loads((folder / "t.json").read_text())["traceEvents"]
    names, slices = {}, defaultdict(list)
    for event in events:
        assert type(event["pid"]) is type(event["tid"]) is int and type(event["name"]) is str
        if event["ph"] == "X":
            assert event["ts"] >= 0 and event["dur"] >= 0
            slices[event["pid"], event["tid"]].append(event)
        else:
            assert event["ph"] == "M"
            names[event["name"], event["pid"], event["tid"]] = event["args"].get("name")

    # Perfetto drops slices that overlap on one thread without nesting.
    for track in slices.values():
        for before, after in pairwise(track):
            assert before["ts"] + before["dur"] <= after["ts"] + 1e-6

    kinds = defaultdict(list)
    for (pid, tid), track in slices.items():
        assert names["process_name", pid, 0].startswith("chip (")
        kinds[names["thread_name", pid, tid].split()[0]].append(track)
    assert {kind: len(tracks) for kind, tracks in kinds.items()} == {
        "ops": 8,
        "core": stats["cores_used"],
        "NoC": len(stats["links"]),
        "Ethernet": len(stats["ethernet"]),
    }

    timeline = kinds["ops"][0]
    assert [event["name"] for event in timeline] == [op["name"] for op in stats["ops"]]
    assert HOSTILE in [event["name"] for event in timeline]
    assert 1000 * (timeline[-1]["ts"] + timeline[-1]["dur"]) == pytest.approx(
        stats["device_ns"], abs=1
    )
    assert sum(event["args"]["bytes"] for track in kinds["NoC"] for event in track) == sum(
        link["bytes"] for link in stats["links"]
    )


def test_the_page_needs_no_other_file(folder):
    page = (folder / "r.html").read_text()
    assert "default-src 'none'" in page
    assert not re.search(r"<img|<link|<script src|@import|url\(", page)


@pytest.mark.parametrize(
    ("model", "title"),
    [
        ("/models/resnet50/model.onnx", "resnet50/model.onnx"),
        ("/models/minilm/onnx/model_fp16.onnx", "minilm/onnx/model_fp16.onnx"),
        ("/models/resnet50.onnx", "resnet50"),
        ("/model.onnx", "model.onnx"),
        ("hf:owner/minilm", "owner/minilm"),
        ({"prefill": "a.onnx", "decode": "b.onnx"}, "a, b"),
    ],
)
def test_a_title_tells_models_apart(model, title):
    assert title_of(model) == title


def test_the_statistics_spell_a_layout_as_the_plan_does(folder, tmp_path):
    layout, plan = "l1:block_sharded:2x4:col_major", tmp_path / "plan.yaml"
    flags = ["-O1", "--layout", f"soft={layout}", "--save-plan", plan]
    _, stats = report(folder / "m.onnx", tmp_path, *flags)

    assert [op["layout"] for op in stats["ops"] if op["op"] == "softmax"] == [layout]
    assert layout in plan.read_text()


def test_released_statistics_still_make_a_report():
    for file in (released := list(REPOSITORY.glob("tests/released/*/statistics.json"))):
        run = json.loads(file.read_bytes())
        assert "Launching small ops" in summarise(run) and "Launching small ops" in render_page(run)
    assert released
