# To try another system, save this file, edit it and pass it to --target.
#
# The figures are from Tenstorrent's tt-isa-documentation (WormholeB0), the SoC and mesh
# descriptors and Ethernet reports of tt-metal, and the system descriptors of tt-mlir.
version: 1
name: t3000
summary: Tenstorrent T3000, 2x4 Wormhole chips

mesh:
  shape: 2x4                  # rows x columns of chips
  wraps: []                   # the axes whose ends are linked: 0 closes each column, 1 each row
  links: 2                    # between two neighbours
  link_gb_per_s: 12.5         # each way
  hop_ns: 711
  pcie:                       # the chips that the host reaches directly, as [row, column]
    [[0, 1], [0, 2], [1, 1], [1, 2]]

chip:
  grid: 7x8                   # rows x columns of the cores that ops run on
  l1_bytes: 1464 KiB          # per core
  l1_reserved_bytes: 103712   # what firmware keeps at the bottom of L1
  dram_bank_bytes: 1 GiB
  alignment: 32

  clock_ghz: 1.0
  noc_bytes_per_cycle: 32
  dram_bank_gb_per_s: 24
  pcie_gb_per_s: 32           # PCIe 4.0 x16, nominal

  # The network on chip, with positions as [x, y]. A larger grid than it has room for extends it.
  noc: 12x10
  core_xs: [1, 2, 3, 4, 6, 7, 8, 9]
  core_ys: [1, 2, 3, 4, 5, 7, 8, 9, 10, 11]
  pcie: [0, 3]
  dram_banks:                 # two banks for each of six controllers; or just a number of banks
    [[0, 11], [0, 1], [0, 5], [0, 7], [5, 1], [5, 11],
     [5, 2], [5, 9], [5, 8], [5, 3], [5, 5], [5, 7]]

  # The constants of the time estimate, which docs/reference/time.md explains.
  timing:
    calibrated: true

    # From the documentation and from published figures.
    phase_cycles: 16
    launch_ns: 700
    call_ns: 2000
    upload_efficiency: 0.66
    download_efficiency: 0.25

    # Fitted by benchmarks/fit_time_model.py to published matmuls and to ops profiled in 2025 and 2026.
    startup_ns: 627
    compute_startup_ns: 1440
    matrix_startup_ns: 1480
    product_cycles: 3.34
    unpack_bytes_per_cycle: 88.9
    vector_pass_cycles: 103
    transfer_cycles: 14
    transfer_bytes_per_cycle: 17.6
    latency_cycles: 478
    copy_wait_share: 0.447
    overlap: 0.653
    noc_efficiency: 0.999
    dram_read_efficiency: 0.894
    dram_write_efficiency: 0.5
    functions:                # cycles for a tile
      select: 161
      divide: 299
      exp: 1980
      erf: 1410
      trig: 1630
      softmax: 86
      row_statistics: 3500
      tilize: 146
      sqrt: 660               # no row has these two: taken as two divisions, and as exp
      log: 2000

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
    chunk_bytes: 20400
    gather:
      setup_ns: 4060
      step_ns: 1660
      pair_efficiency: 0.512
      line_efficiency: 0.946
      ring_efficiency: 0.82
    reduce:
      setup_ns: 3690
      step_ns: 2490
      pair_efficiency: 0.692
      line_efficiency: 0.834
      ring_efficiency: 0.661
    exchange:
      setup_ns: 1880
      step_ns: 1330
      pair_efficiency: 0.511
      line_efficiency: 0.851
      ring_efficiency: 0.66

formats: [f32, bf16, bfp8, bfp4]
intrinsics: [TENSIX_32x32x32]
quirks: [minus_one_flaw]      # rank_4_collectives reshapes as tt-metal's collectives need
