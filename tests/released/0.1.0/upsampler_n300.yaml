# A meshc plan. Edit it and pass it to --plan. Whatever you delete is planned afresh.
# Times are estimates, and a rival's is what it would add to the whole program.
# 162.6 us
# rival: -O1 (+18.3 us)
# rival: -O0 (+22.5 us)
version: 1

mesh:
  # 153.0 us
  shape: 2
  ops:
    conv#2:
      # 7.6 us
      # rival: [d2] (+15.5 us)
      # rival: [d1] (+15.8 us)
      op: rearrange
      shape: [1, 400, 8]
      split: [none]
    conv:
      # 8.4 us
      # rival: [none] (-12.4 us)
      # rival: [k-to-d2] (+27.5 us)
      op: conv
      shape: [1, 400, 40]
      split: [n]
    up:
      # 9.5 us
      # rival: [none] (-9.5 us)
      # rival: [k] (+2.8 us)
      op: conv
      shape: [1, 1600, 4]
      split: [n]
    scores#2:
      # 8.6 us
      # rival: [d0] (+1.0 us)
      # rival: [d0_2] (+20.4 us)
      op: rearrange
      shape: [160, 40]
      split: [none]
    scores:
      # 7.9 us
      # rival: [none] (+1.9 us)
      # rival: [m] (+1.9 us)
      op: matmul
      shape: [160, 50]
      split: [n]
    scores#3:
      # 7.6 us
      # rival: [d3] (+11.3 us)
      # rival: [none] (+17.8 us)
      op: reshape
      shape: [1, 4, 40, 50]
      split: [d1]
    best:
      # 7.8 us
      # rival: [d2] (+9.7 us)
      # rival: [k-to-d1] (+12.9 us)
      op: reduce
      shape: [1, 4, 40, 1]
      split: [d1]
    best#2:
      # 7.6 us
      # rival: [d1] (+15.6 us)
      # rival: [none] (+27.8 us)
      op: not_equal
      shape: [160, 50]
      split: [d0]
    best#6:
      # 7.4 us
      # rival: [d3] (+8.5 us)
      # rival: [none] (+14.8 us)
      op: reshape
      shape: [1, 4, 40, 50]
      split: [d1]
    best#3:
      # 7.6 us
      # rival: [d2] (+18.2 us)
      # rival: [d3] (+20.9 us)
      op: fused
      shape: [1, 4, 40, 50]
      split: [d1]
    best#4:
      # 8.3 us
      # rival: [d2] (+11.8 us)
      # rival: [d3] (+11.8 us)
      op: where
      shape: [1, 4, 40, 50]
      split: [d1]
    best#5:
      # 8.3 us
      # rival: [d2] (+11.9 us)
      # rival: [k-to-d1] (+15.0 us)
      op: reduce
      shape: [1, 4, 40, 1]
      split: [d1]

ops:
  x:
    # 9.0 us
    # rival: block 1x1 (+0.0 us)
    # rival: l1:interleaved (+0.8 us)
    # rival: dram:interleaved (+1.0 us)
    op: to_layout
    shape: [1, 8, 20, 20]
    layout: l1:height_sharded:2x1
    block: 2x1
    grid: 1x4
  conv#2:
    # 8.4 us
    # rival: block 3x1 (+1.0 us)
    # rival: l1:interleaved (+0.7 us)
    # rival: dram:interleaved (+1.6 us)
    op: rearrange
    shape: [1, 400, 8]
    layout: l1:height_sharded:3x1
    block: 7x1
    grid: 2x1
  conv:
    # 8.9 us
    # rival: block 3x1 (+0.2 us)
    # rival: l1:interleaved (+0.0 us)
    # rival: dram:interleaved (+0.7 us)
    op: conv
    shape: [1, 400, 20]
    layout: l1:height_sharded:2x8
    block: 2x1
    grid: 1x7
    step: 2x1x3
  up#2:
    # 13.1 us
    # rival: block 1x1 (+0.0 us)
    # rival: l1:interleaved (-0.7 us)
    # rival: dram:interleaved (-0.5 us)
    op: all_gather
    shape: [1, 400, 40]
    layout: l1:height_sharded:2x8
    block: 1x2
    grid: 2x8
  up:
    # 10.0 us
    # rival: block 2x1 (+1.9 us)
    # rival: l1:interleaved (+0.0 us)
    # rival: dram:interleaved (+1.5 us)
    op: conv
    shape: [1, 1600, 2]
    layout: l1:height_sharded:7x8
    block: 3x1
    grid: 3x8
    step: 3x1x5
  scores#2:
    # 9.5 us
    # rival: block 2x1 (+0.0 us)
    # rival: l1:interleaved (-0.0 us)
    # rival: dram:interleaved (+0.4 us)
    op: all_gather
    shape: [1, 1600, 4]
    layout: l1:height_sharded:7x8
    block: 1x1
    grid: 7x8
  scores#3:
    # 17.6 us
    # rival: block 1x1 (-0.0 us)
    # rival: l1:height_sharded:1x5 (-0.0 us)
    # rival: dram:interleaved (+0.3 us)
    op: rearrange
    shape: [160, 40]
    layout: l1:block_sharded:5x2
    block: 1x2
    grid: 1x5
  scores:
    # 7.9 us
    # rival: block 2x1 (+0.6 us)
    # rival: l1:interleaved (+0.0 us)
    # rival: dram:interleaved (+0.6 us)
    op: matmul
    shape: [160, 25]
    layout: l1:height_sharded:1x5
    block: 1x1
    grid: 1x5
    step: 1x1x2
  scores#4:
    # 5.7 us
    # rival: block 1x1 (+0.0 us)
    # rival: l1:interleaved (+0.3 us)
    # rival: dram:interleaved (+0.7 us)
    op: all_to_all
    shape: [80, 50]
    layout: l1:block_sharded:2x3:col_major
    block: 2x2
    grid: 1x2
  scores#5:
    # 7.6 us
    # rival: block 2x1 (+0.4 us)
    # rival: l1:block_sharded:2x4:col_major (+0.4 us)
    # rival: dram:interleaved (+1.2 us)
    op: reshape
    shape: [1, 2, 40, 50]
    layout: l1:height_sharded:1x4
    block: 1x1
    grid: 2x4
    orientation: col_major
  scores#6:
    # 11.3 us
    # rival: block 1x1 (+0.0 us)
    op: mesh_shard
    shape: [1, 4, 40, 50]
    layout: host
    block: 4x2
    grid: 1x1
  best:
    # 7.4 us
    # rival: block 2x1 (+1.0 us)
    # rival: l1:interleaved (+0.0 us)
    # rival: dram:interleaved (+0.7 us)
    op: reduce
    shape: [1, 2, 40, 1]
    layout: l1:height_sharded:1x4
    block: 1x1
    grid: 1x4
  best#2:
    # 7.3 us
    # rival: block 1x2 (+0.5 us)
    # rival: l1:height_sharded:1x3 (+0.1 us)
    # rival: dram:interleaved (+0.2 us)
    op: not_equal
    shape: [80, 50]
    layout: l1:block_sharded:2x3:col_major
    block: 1x1
    grid: 2x3
    orientation: col_major
  best#6:
    # 7.4 us
    # rival: block 2x1 (+0.1 us)
    # rival: l1:block_sharded:2x4:col_major (+0.0 us)
    # rival: dram:interleaved (+0.2 us)
    op: reshape
    shape: [1, 2, 40, 50]
    layout: l1:height_sharded:1x4
    block: 1x1
    grid: 2x4
    orientation: col_major
  best#3:
    # 7.4 us
    # rival: block 1x1 (+0.5 us)
    # rival: l1:block_sharded:2x4:col_major (+0.0 us)
    # rival: dram:interleaved (+0.2 us)
    op: fused
    shape: [1, 2, 40, 50]
    layout: l1:height_sharded:1x4
    block: 1x2
    grid: 1x4
  best#4:
    # 8.8 us
    # rival: block 4x1 (+0.5 us)
    # rival: l1:width_sharded:2x1:col_major (+0.5 us)
    # rival: dram:interleaved (+2.2 us)
    op: where
    shape: [1, 2, 40, 50]
    layout: l1:height_sharded:1x2
    block: 2x2
    grid: 1x2
  best#5:
    # 7.4 us
    # rival: block 1x1 (+0.9 us)
    # rival: l1:interleaved (+0.9 us)
    # rival: dram:interleaved (+1.5 us)
    op: reduce
    shape: [1, 2, 40, 1]
    layout: l1:height_sharded:1x2
    block: 2x1
    grid: 1x2
  best#7:
    # 8.1 us
    # rival: block 1x1 (+0.0 us)
    op: mesh_shard
    shape: [1, 4, 40, 1]
    layout: host
    block: 2x1
    grid: 1x2
