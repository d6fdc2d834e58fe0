# To try another array, save this file, edit it and pass it to --target.
#
# The figures are from the target model of mlir-aie, which gives its tiles the limits of npu1, and
# from the amdxdna driver.
version: 1
name: npu4
summary: AMD XDNA2, the NPU of Strix

array:
  grid: 4x8                   # rows x columns of cores
  clock_ghz: 1.8              # the driver's highest step
  stream_bytes_per_cycle: 8   # as in AIE-ML v2 (AM027); not confirmed for this chip
  dram_bytes: 16 GiB          # shared with the host

  # The vector shapes, of which a product takes the first that fits its operands.
  intrinsics: [AIE2P_F32_4x8x8_BF16, AIE2P_I32_8x8x8_I8]

  core:
    memory_bytes: 63 KiB      # of 64, since the stack takes one
    inputs: 2                 # DMA channels
    outputs: 2
    descriptors: 16
    locks: 16
    dimensions: 3             # of one descriptor's addresses, which count words of 32 bits
    size_bits: 8
    stride_bits: 13

  memory:
    memory_bytes: 512 KiB
    inputs: 6
    outputs: 6
    descriptors: 48
    descriptor_banks: 2       # even channels use one half, and odd ones the other
    locks: 64
    dimensions: 4
    size_bits: 10
    stride_bits: 17

  shim:
    inputs: 2
    outputs: 2
    descriptors: 16
    locks: 16
    dimensions: 3
    size_bits: 10
    stride_bits: 20

  queue_depth: 4              # commands that wait at one channel
  largest_lock: 63

  # The time estimate is rough: see docs/reference/arrays.md.
  dram_gb_per_s: 17           # what published matmuls reach, not what the memory can do

formats: [bf16]
