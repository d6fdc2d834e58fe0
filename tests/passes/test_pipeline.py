"""The compiler's own list of passes."""

from dataclasses import replace

from meshc.passes.registry import PASSES
from meshc.pipeline import Options, passes_for
from meshc.targets import Quirk, load_target

RUN_BY_PLAN_LAYOUTS = {"shard-in-l1"}


def test_every_pass_is_run_for_some_target_and_options():
    quirky = replace(load_target("t3000"), quirks=frozenset(Quirk))
    passes = [
        *passes_for(Options(target=quirky, layouts=["fc=dram"])),
        *passes_for(Options(), repeated=["x"]),
        *passes_for(Options(target="npu1")),
    ]
    assert {step.name for step in passes} | RUN_BY_PLAN_LAYOUTS == set(PASSES)
