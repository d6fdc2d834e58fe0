import numpy as np
import pytest

from meshc.cost.blocks import Blocks
from meshc.cost.patterns import Batches, OwnBlock, SharedColumns, WholeRows
from meshc.cost.tiles import Tiles
from meshc.cost.traffic import Banks, Network
from meshc.ir.tile_layouts import DRAM, interleaved
from meshc.passes.tile.layouts.search.splits import all_splits, has_shards
from meshc.passes.tile.schedules.splits import sharded_like
from meshc.targets import load_target
from meshc_dialects.meshc import MemorySpace
from meshc_dialects.support import ElementType


@pytest.mark.parametrize("target", ["n150", "p150"])
def test_a_list_has_the_same_traffic_in_a_batch_as_alone(target):
    chip, tiles = load_target(target).chip, Tiles(1, 500, 700)
    splits = all_splits(tiles, chip.grid)[:30]
    shardings = [sharded_like(each, tiles, DRAM) for each in splits if has_shards(each, tiles)]
    layouts = [DRAM, interleaved(DRAM, MemorySpace.L1), *shardings[:3]]

    patterns = OwnBlock(0.3), WholeRows(Batches(()), multicast=True), SharedColumns(2.0)
    cuts = [Blocks(tiles, split, chip.grid) for split in splits]
    lists = [pattern.touches(blocks, tiles) for blocks in cuts for pattern in patterns]

    network = Network(chip)
    together = list(network.traffic(lists, Banks(tiles, ElementType.f32, layouts, chip)))
    for number, layout in enumerate(layouts):
        banks = Banks(tiles, ElementType.f32, [layout], chip)
        for touches, traffic in zip(lists, together, strict=True):
            (alone,) = network.traffic([touches], banks)
            assert alone.any() or layout.shard
            np.testing.assert_array_equal(traffic[number], alone[0])
