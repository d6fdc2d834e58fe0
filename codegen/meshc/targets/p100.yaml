# To try another chip, save this file, edit it and pass it to --target.
#
# The p100a card has p150's chip, with seven of its eight DRAM banks and no Ethernet
# (tt-isa-documentation, BlackholeA0). Inferred: the grid that ops get, from its 120 cores, and
# which bank is fused off, which may differ from card to card. The time constants are p150's.
version: 1
name: p100
summary: Tenstorrent p100a, one Blackhole chip

chip:
  grid: 10x11                 # rows x columns of the cores that ops run on, since firmware 19.5
  l1_bytes: 1536 KiB          # per core
  l1_reserved_bytes: 96 KiB   # what firmware keeps at the bottom of L1
  dram_bank_bytes: 4080 MiB
  alignment: 64

  clock_ghz: 1.35
  noc_bytes_per_cycle: 64
  dram_bank_gb_per_s: 64
  pcie_gb_per_s: 64           # PCIe 5.0 x16, nominal

  # The network on chip, with positions as [x, y]. A larger grid than it has room for extends it.
  noc: 12x17
  core_xs: [1, 2, 3, 4, 5, 6, 7, 10, 11, 12, 13, 14, 15, 16]
  core_ys: [2, 3, 4, 5, 6, 7, 8, 9, 10, 11]
  pcie: [2, 0]
  dram_banks:                 # or just a number of banks
    [[0, 11], [0, 2], [0, 9], [0, 5], [9, 11], [9, 3], [9, 8]]

  # The constants of the time estimate, which docs/reference/time.md explains.
  timing:
    calibrated: true

    # From the documentation and from published figures.
    phase_cycles: 16
    launch_ns: 560
    call_ns: 1000
    upload_efficiency: 0.66
    download_efficiency: 0.25

    # Fitted by benchmarks/fit_time_model.py to published matmuls and to ops profiled in 2025 and 2026.
    startup_ns: 308
    compute_startup_ns: 258
    matrix_startup_ns: 5560
    product_cycles: 1.94
    unpack_bytes_per_cycle: 147
    vector_pass_cycles: 103
    transfer_cycles: 52.8
    transfer_bytes_per_cycle: 123
    latency_cycles: 535
    copy_wait_share: 0.0381
    overlap: 0.979
    noc_efficiency: 0.905
    dram_read_efficiency: 0.679
    dram_write_efficiency: 0.536
    functions:                # cycles for a tile
      select: 161
      divide: 299
      exp: 1610
      trig: 1630
      softmax: 1000
      row_statistics: 2220
      tilize: 60
      sqrt: 660               # no row has these two: taken as two divisions, and as exp
      log: 1610
      erf: 1150               # nor this: Wormhole's, scaled as exp is

    # Fitted to published decoders by the same script.
    dispatch_ns: 51400
    token_ns: 4390000

    # From the errors that the same script finds.
    errors:
      matmul: 0.37
      conv: 0.36
      attention: 0.18
      norm: 1.28
      elementwise: 0.27
      movement: 0.46
      collective: 0.36
      other: 1.74
      host: 0.73

    # Fitted to published collectives by the same script.
    chunk_bytes: 51400
    gather:
      setup_ns: 2710
      step_ns: 1410
      pair_efficiency: 0.932
      line_efficiency: 0.947
      ring_efficiency: 0.919
    reduce:
      setup_ns: 3050
      step_ns: 2220
      pair_efficiency: 0.723
      line_efficiency: 0.769
      ring_efficiency: 0.802
    exchange:
      setup_ns: 1420
      step_ns: 845
      pair_efficiency: 0.606
      line_efficiency: 0.958
      ring_efficiency: 0.685

formats: [f32, bf16, bfp8, bfp4]
intrinsics: [TENSIX_32x32x32]
quirks: []
