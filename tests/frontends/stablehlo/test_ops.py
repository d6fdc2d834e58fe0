"""Every op that the StableHLO front end imports, on the device against XLA."""

import re

import pytest

from frontends.stablehlo import elementwise_cases, module_cases, structural_cases
from meshc.frontends.stablehlo.lowerings import LOWERINGS

CASES = elementwise_cases.case | structural_cases.case | module_cases.case

# Hints and assertions compute nothing, and others need a mesh or tt-xla. Other files test these.
ELSEWHERE = ("hints", "sharding", "collectives", "tenstorrent")


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_matches_xla(name, tmp_path):
    CASES[name].check(tmp_path)


def test_the_cases_reach_every_lowering():
    words = set(re.findall(r"[@\w.]+", " ".join(case.text for case in CASES.values())))
    computing = {
        kind for kind, lowering in LOWERINGS.items() if not lowering.__module__.endswith(ELSEWHERE)
    }
    assert computing - words == set()
