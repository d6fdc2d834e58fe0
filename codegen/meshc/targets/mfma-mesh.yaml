# A hypothetical machine: no such chip exists. It is a grid of cores like the n150's, in which each
# core has one matrix unit of AMD's CDNA3 in place of the tile engine. Only the intrinsics'
# layouts and cycles come from real hardware. See docs/reference/intrinsics.md.
version: 1
name: mfma-mesh
summary: Hypothetical machine with MFMA matrix units

chip:
  grid: 8x8                   # rows x columns of the cores that ops run on
  l1_bytes: 1536 KiB          # per core
  l1_reserved_bytes: 64 KiB
  dram_banks: 12
  dram_bank_bytes: 1 GiB
  alignment: 32

  clock_ghz: 1.0
  noc_bytes_per_cycle: 64
  dram_bank_gb_per_s: 64
  pcie_gb_per_s: 32

  timing:
    calibrated: false
    launch_ns: 2000
    local_reads_per_cycle: 2  # lanes, each reading up to 16 bytes
    unpack_bytes_per_cycle: 32

formats: [f32, f16, bf16, f8]
intrinsics:
  - MFMA_F32_16x16x16_F16
  - MFMA_F32_32x32x8_F16
  - MFMA_F32_16x16x16_BF16
  - MFMA_F32_32x32x8_BF16
  - MFMA_F32_16x16x32_F8E4M3FNUZ
  - MFMA_F32_32x32x16_F8E4M3FNUZ
  - MFMA_I32_16x16x32_I8
  - MFMA_I32_32x32x16_I8
  - MFMA_F32_16x16x4_F32
  - MFMA_F64_16x16x4_F64
