# A meshc plan. Edit it and pass it to --plan. Whatever you delete is planned afresh.
# Times are estimates, and a rival's is what it would add to the whole program.
# 134.9 us
# rival: -O1 (+23.2 us)
# rival: -O0 (+28.9 us)
version: 1

ops:
  x:
    # 8.1 us
    # rival: block 2x1 (+0.8 us)
    # rival: l1:interleaved (+0.6 us)
    # rival: dram:interleaved (+1.3 us)
    op: to_layout
    shape: [1, 8, 20, 20]
    layout: l1:height_sharded:2x1
    block: 1x1
    grid: 1x8
  conv#2:
    # 8.4 us
    # rival: block 3x1 (+1.0 us)
    # rival: l1:interleaved (+1.5 us)
    # rival: dram:interleaved (+1.8 us)
    op: rearrange
    shape: [1, 400, 8]
    layout: l1:height_sharded:3x1
    block: 7x1
    grid: 2x1
  conv:
    # 9.2 us
    # rival: block 4x1 (+0.2 us)
    # rival: l1:block_sharded:5x2 (+0.5 us)
    # rival: dram:interleaved (+1.2 us)
    op: conv
    shape: [1, 400, 40]
    layout: l1:interleaved
    block: 3x1
    grid: 5x2
    step: 3x1x3
  up:
    # 9.4 us
    # rival: block 3x1 (+0.5 us)
    # rival: l1:interleaved (-0.0 us)
    # rival: dram:interleaved (+1.5 us)
    op: conv
    shape: [1, 1600, 4]
    layout: l1:height_sharded:7x8
    block: 2x1
    grid: 4x8
    step: 2x1x5
  scores#2:
    # 17.6 us
    # rival: block 1x1 (-0.0 us)
    # rival: l1:height_sharded:5x1 (-0.0 us)
    # rival: dram:interleaved (+0.5 us)
    op: rearrange
    shape: [160, 40]
    layout: l1:block_sharded:5x2
    block: 1x2
    grid: 1x5
  scores:
    # 7.9 us
    # rival: block 2x1 (+0.6 us)
    # rival: l1:height_sharded:5x1 (+0.3 us)
    # rival: dram:interleaved (+1.0 us)
    op: matmul
    shape: [160, 50]
    layout: l1:block_sharded:5x2
    block: 1x1
    grid: 5x2
    step: 1x1x2
  scores#3:
    # 7.8 us
    # rival: block 1x1 (-0.0 us)
    # rival: l1:block_sharded:8x2 (+0.4 us)
    # rival: dram:interleaved (+1.5 us)
    op: reshape
    shape: [1, 4, 40, 50]
    layout: l1:height_sharded:8x1
    block: 2x1
    grid: 2x4
    orientation: col_major
  scores#4:
    # 11.3 us
    # rival: block 1x1 (+0.0 us)
    op: to_layout
    shape: [1, 4, 40, 50]
    layout: host
    block: 2x2
    grid: 1x4
  best:
    # 7.4 us
    # rival: block 2x1 (+1.0 us)
    # rival: l1:interleaved (+1.0 us)
    # rival: dram:interleaved (+1.3 us)
    op: reduce
    shape: [1, 4, 40, 1]
    layout: l1:height_sharded:8x1
    block: 1x1
    grid: 8x1
  best#2:
    # 7.3 us
    # rival: block 1x2 (+0.5 us)
    # rival: l1:height_sharded:5x1 (+0.1 us)
    # rival: dram:interleaved (+0.1 us)
    op: not_equal
    shape: [160, 50]
    layout: l1:block_sharded:5x2
    block: 1x1
    grid: 5x2
  best#6:
    # 7.5 us
    # rival: block 1x1 (-0.0 us)
    # rival: l1:block_sharded:8x2 (+0.0 us)
    # rival: dram:interleaved (+0.3 us)
    op: reshape
    shape: [1, 4, 40, 50]
    layout: l1:height_sharded:8x1
    block: 2x1
    grid: 2x4
    orientation: col_major
  best#3:
    # 7.4 us
    # rival: block 1x1 (+0.5 us)
    # rival: l1:block_sharded:8x2 (+0.0 us)
    # rival: dram:interleaved (+0.3 us)
    op: fused
    shape: [1, 4, 40, 50]
    layout: l1:height_sharded:8x1
    block: 1x2
    grid: 8x1
  best#4:
    # 10.2 us
    # rival: block 3x1 (+0.4 us)
    # rival: l1:block_sharded:8x2 (+0.4 us)
    # rival: dram:interleaved (+2.1 us)
    op: where
    shape: [1, 4, 40, 50]
    layout: l1:height_sharded:8x1
    block: 4x1
    grid: 2x2
  best#5:
    # 7.4 us
    # rival: block 2x1 (+1.9 us)
    # rival: l1:interleaved (+0.9 us)
    # rival: dram:interleaved (+2.0 us)
    op: reduce
    shape: [1, 4, 40, 1]
    layout: l1:height_sharded:8x1
    block: 1x1
    grid: 8x1
  best#7:
    # 8.2 us
    # rival: block 2x1 (+1.1 us)
    op: to_layout
    shape: [1, 4, 40, 1]
    layout: host
    block: 1x1
    grid: 8x1
