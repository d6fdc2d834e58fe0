"""Arrays through the commands: emitted C++, checks, reports and the stages of a design."""

import json
import re
from dataclasses import astuple

import numpy as np
import pytest

from arrays.helpers import DESIGNS, product_model, residual_block, run
from meshc.emitting import compile_to_cpp
from meshc.passes.array import DESIGN_PASSES
from meshc.pipeline import Options, lower
from support.models import make_model, node, random_floats, save
from support.programs import REPOSITORY, Executable, assert_refused, execute, meshc


def source_of(model, folder):
    compile_to_cpp(model, folder, Options(target="npu1"), build=False)
    return (folder / "model.cpp").read_text(encoding="utf-8")


def test_emitted_cpp_gives_the_flatbuffers_bits_and_counts(tmp_path):
    model, inputs = astuple(residual_block())
    emitted = Executable.compile(model, tmp_path / "out", target="npu1").run(inputs, "--checked")
    outputs, stats = run(lower(model, Options(target="npu1")), inputs)

    assert emitted.outputs["z"].tobytes() == outputs["z"].tobytes()
    for ours, theirs in zip(emitted.stats["ops"], stats["ops"], strict=True):
        assert {**ours, "host_us": 0} == {**theirs, "host_us": 0}


@pytest.mark.slow
def test_emitted_cpp_reports_a_deadlock(tmp_path):
    executable = Executable.compile(DESIGNS / "deadlock.mlir", tmp_path / "out", target="npu1")
    assert_refused(execute(executable.path, "--dry-run"), "A depth of 4 for FIFO 'rows'")


def test_the_source_has_a_program_for_each_core_and_does_not_grow_with_the_loops(tmp_path):
    small, large = (
        source_of(product_model(("f4", [m, k]), ("f4", [k, m])), tmp_path / str(m))
        for m, k in ((1024, 1024), (16384, 8192))
    )

    assert len(re.findall(r"^Task core_\d_\d\(", small, re.MULTILINE)) == 16
    assert len({text.partition("// The designs")[2].count(";") for text in (small, large)}) == 1


def test_products_of_one_shape_share_a_design(tmp_path):
    nodes = [node("MatMul", [f"x{i}", f"w{i}"], f"x{i + 1}") for i in range(5)]
    weights = {f"w{i}": random_floats(32, 32, seed=i) for i in range(5)}
    source = source_of(
        make_model(nodes, {"x0": ("f4", [16, 32])}, ["x5"], weights), tmp_path / "out"
    )

    # The last one alone keeps its sums in f32.
    assert (source.count("::array::launch("), source.count("Design setup()")) == (5, 2)


def test_check_and_report_say_what_runs_where(tmp_path):
    model, inputs = astuple(residual_block())
    path = save(model, tmp_path / "model.onnx")
    np.savez(tmp_path / "x.npz", **inputs)
    assert meshc("check", path, "--target", "npu1", "--inputs", tmp_path / "x.npz").exit_code == 0

    page, stats, trace = (tmp_path / name for name in ("page.html", "stats.json", "trace.json"))
    result = meshc(
        "report", path, "--target", "npu4", "-o", page, "--stats", stats, "--trace", trace
    )
    assert re.search(
        r"On the array\n  1 conv, 1 matmul\n\nOn the host\n  [^:]*windows", result.stdout
    )
    assert "<b>On the host:</b>" in page.read_text(encoding="utf-8")

    counted = json.loads(stats.read_bytes())
    assert len(counted["hardware"]["core_xs"]) == 8
    for op in counted["ops"]:
        assert (op["runs_on"] == "host") == (op["device_ns"] == op["dram_bytes"] == 0), op["name"]

    events = json.loads(trace.read_bytes())["traceEvents"]
    assert any("compute_ns" in event["args"] for event in events)


def test_opt_prints_each_stage_and_the_manual_quotes_it():
    passes = "attach-array,tile-products,design"
    output = meshc("opt", DESIGNS / "matmul.mlir", "-p", passes, "--print-after-all").stdout
    names, texts = (re.split(r"// After (\S+)\n", output)[start::2] for start in (1, 2))
    assert names == ["attach-array", "tile-products", *(step.name for step in DESIGN_PASSES)]

    manual = (REPOSITORY / "docs" / "internals" / "array-passes.md").read_text(encoding="utf-8")
    excerpts = re.findall(r"```mlir\n// After (\S+)\n(.*?)```", manual, re.DOTALL)
    assert len(excerpts) >= 5

    for name, excerpt in excerpts:
        pieces = [piece.strip() for piece in re.split(r"\n|\.\.\.", excerpt)]
        assert re.search(".*?".join(map(re.escape, pieces)), texts[names.index(name)], re.DOTALL), (
            name
        )
