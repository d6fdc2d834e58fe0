"""A chip of one core whose times can be worked out by hand, and dry runs on it."""

import numpy as np

import meshc

FAST = 1e9
ONE_CORE = {
    "grid": "1x1",
    "l1_bytes": "4 MiB",
    "l1_reserved_bytes": 0,
    "dram_banks": 1,
    "dram_bank_bytes": "1 GiB",
    "alignment": 32,
    "clock_ghz": 2,
    "noc_bytes_per_cycle": FAST,
    "dram_bank_gb_per_s": FAST,
    "pcie_gb_per_s": FAST,
}


def dry_run(function, target, shape, **options):
    x = meshc.open_mesh(target).replicate(np.zeros(shape, "f4"))
    return meshc.jit(function, **options).dry_run(x)


def only(name, statistics):
    (op,) = (op for op in statistics["ops"] if op["op"] == name)
    return op
