# A meshc plan. Edit it and pass it to --plan. Whatever you delete is planned afresh.
# Times are estimates, and a rival's is what it would add to the whole program.
# 138.7 us
# rival: -O1 (+9.8 us)
# rival: -O0 (+11.3 us)
version: 1

ops:
  x:
    # 9.2 us
    # rival: block 2x1 (+0.8 us)
    # rival: l1:interleaved (+0.3 us)
    # rival: dram:interleaved (+0.5 us)
    op: to_layout
    shape: [1, 8, 20, 20]
    layout: l1:height_sharded:2x1
    block: 1x1
    grid: 1x8
  conv#2:
    # 8.9 us
    # rival: block 3x1 (+0.4 us)
    # rival: l1:interleaved (+0.7 us)
    # rival: dram:interleaved (+0.6 us)
    op: rearrange
    shape: [1, 400, 8]
    layout: l1:height_sharded:3x1
    block: 7x1
    grid: 2x1
  conv:
    # 9.3 us
    # rival: block 7x1 (+0.3 us)
    # rival: l1:height_sharded:5x1 (+0.3 us)
    # rival: dram:interleaved (+0.7 us)
    op: conv
    shape: [1, 400, 40]
    layout: l1:interleaved
    block: 5x1
    grid: 3x2
    step: 5x1x3
  up:
    # 9.3 us
    # rival: block 1x1 (+1.2 us)
    # rival: l1:interleaved (+0.0 us)
    # rival: dram:interleaved (+0.7 us)
    op: conv
    shape: [1, 1600, 4]
    layout: l1:height_sharded:4x13
    block: 2x1
    grid: 2x13
    step: 2x1x5
  scores#2:
    # 12.6 us
    # rival: block 1x1 (+0.0 us)
    # rival: l1:height_sharded:5x1 (+0.0 us)
    # rival: dram:interleaved (+0.3 us)
    op: rearrange
    shape: [160, 40]
    layout: l1:block_sharded:5x2
    block: 1x2
    grid: 1x5
  scores:
    # 8.7 us
    # rival: block 2x1 (+0.2 us)
    # rival: l1:height_sharded:5x1 (+0.1 us)
    # rival: dram:interleaved (+0.6 us)
    op: matmul
    shape: [160, 50]
    layout: l1:block_sharded:5x2
    block: 1x1
    grid: 5x2
    step: 1x1x2
  scores#3:
    # 8.7 us
    # rival: block 1x1 (+0.0 us)
    # rival: l1:block_sharded:8x2 (+0.1 us)
    # rival: dram:interleaved (+0.5 us)
    op: reshape
    shape: [1, 4, 40, 50]
    layout: l1:height_sharded:8x1
    block: 2x1
    grid: 2x4
    orientation: col_major
  scores#4:
    # 10.5 us
    # rival: block 1x1 (+0.0 us)
    op: to_layout
    shape: [1, 4, 40, 50]
    layout: host
    block: 2x1
    grid: 4x2
  best:
    # 8.5 us
    # rival: block 2x1 (+0.4 us)
    # rival: l1:interleaved (+0.3 us)
    # rival: dram:interleaved (+0.3 us)
    op: reduce
    shape: [1, 4, 40, 1]
    layout: l1:height_sharded:8x1
    block: 1x1
    grid: 8x1
  best#2:
    # 8.5 us
    # rival: block 1x2 (+0.2 us)
    # rival: l1:height_sharded:5x1 (+0.1 us)
    # rival: dram:interleaved (+0.1 us)
    op: not_equal
    shape: [160, 50]
    layout: l1:block_sharded:5x2
    block: 1x1
    grid: 5x2
  best#6:
    # 8.5 us
    # rival: block 1x1 (+0.1 us)
    # rival: l1:height_sharded:8x1 (+0.0 us)
    # rival: dram:interleaved (+0.1 us)
    op: reshape
    shape: [1, 4, 40, 50]
    layout: l1:block_sharded:4x2
    block: 2x1
    grid: 4x2
  best#3:
    # 8.6 us
    # rival: block 1x1 (+0.2 us)
    # rival: l1:height_sharded:8x1 (+0.0 us)
    # rival: dram:interleaved (+0.0 us)
    op: fused
    shape: [1, 4, 40, 50]
    layout: l1:block_sharded:8x2
    block: 1x2
    grid: 8x1
  best#4:
    # 9.5 us
    # rival: block 3x1 (+0.2 us)
    # rival: l1:block_sharded:8x2 (+0.1 us)
    # rival: dram:interleaved (+0.7 us)
    op: where
    shape: [1, 4, 40, 50]
    layout: l1:height_sharded:8x1
    block: 4x1
    grid: 2x2
  best#5:
    # 8.5 us
    # rival: block 2x1 (+0.6 us)
    # rival: l1:interleaved (+0.3 us)
    # rival: dram:interleaved (+0.6 us)
    op: reduce
    shape: [1, 4, 40, 1]
    layout: l1:height_sharded:8x1
    block: 1x1
    grid: 8x1
  best#7:
    # 9.6 us
    # rival: block 2x1 (+0.6 us)
    op: to_layout
    shape: [1, 4, 40, 1]
    layout: host
    block: 1x1
    grid: 8x1
