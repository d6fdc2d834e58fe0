// "digits" for the target "n150", written by meshc.
//
// Each call ends in {node, {layout, address}, schedule}: the model's node that it came from, where
// its result goes, and how it is split over the cores.

#include "model.h"

#include <cmath>

#include "meshc/ops.h"
#include "ops/control_flow.h"

namespace models::digits {

using namespace meshc;

namespace {

// Layouts: which memory holds a tensor, and how it is spread over the banks or cores.

const TileLayout l1_height_sharded_288x32 = {
    .space = MemorySpace::L1, .memory = TensorMemoryLayout::HeightSharded,
    .shard = ShardSpec{.grid = {5, 8}, .height = 288, .width = 32}};

const TileLayout l1_height_sharded_576x32 = {
    .space = MemorySpace::L1, .memory = TensorMemoryLayout::HeightSharded,
    .shard = ShardSpec{.grid = {5, 8}, .height = 576, .width = 32}};

const TileLayout dram_tiles = {.space = MemorySpace::Dram};

const TileLayout l1_height_sharded_608x32 = {
    .space = MemorySpace::L1, .memory = TensorMemoryLayout::HeightSharded,
    .shard = ShardSpec{.grid = {5, 8}, .height = 608, .width = 32}};

const TileLayout l1_height_sharded_512x32 = {
    .space = MemorySpace::L1, .memory = TensorMemoryLayout::HeightSharded,
    .shard = ShardSpec{.grid = {8, 6}, .height = 512, .width = 32,
                       .orientation = ShardOrientation::ColMajor}};

const TileLayout l1_height_sharded_256x32 = {
    .space = MemorySpace::L1, .memory = TensorMemoryLayout::HeightSharded,
    .shard = ShardSpec{.grid = {8, 6}, .height = 256, .width = 32,
                       .orientation = ShardOrientation::ColMajor}};

const TileLayout l1_block_sharded_64x64 = {
    .space = MemorySpace::L1, .memory = TensorMemoryLayout::BlockSharded,
    .shard = ShardSpec{.grid = {8, 6}, .height = 64, .width = 64,
                       .orientation = ShardOrientation::ColMajor}};

const TileLayout l1_block_sharded_64x32 = {
    .space = MemorySpace::L1, .memory = TensorMemoryLayout::BlockSharded,
    .shard = ShardSpec{.grid = {6, 2}, .height = 64, .width = 32}};

const TileLayout l1_height_sharded_32x32 = {
    .space = MemorySpace::L1, .memory = TensorMemoryLayout::HeightSharded,
    .shard = ShardSpec{.grid = {2, 8}, .height = 32, .width = 32}};

const TileLayout host = {
    .space = MemorySpace::Host, .memory = TensorMemoryLayout::NoneLayout,
    .page = PageLayout::RowMajor};

// Schedules: which block of an op's tiles each core computes, and in what buffers.

const Schedule to_layout_on_5x8 = {
    .grid = {5, 8}, .block_rows = 9, .block_columns = 1, .buffers = {2, 2}};

const Schedule fused_on_5x8 = {
    .grid = {5, 8}, .block_rows = 9, .block_columns = 1, .buffers = {2, 2}};

const Schedule reshape_on_5x8 = {
    .grid = {5, 8}, .block_rows = 18, .block_columns = 1, .buffers = {64, 2}};

const Schedule conv_on_5x8 = {
    .grid = {5, 8}, .block_rows = 18, .block_columns = 1, .buffers = {20, 1, 1, 2},
    .scratch_bytes = 147456, .step_rows = 18};

const Schedule conv_on_8x8 = {
    .grid = {8, 8}, .block_rows = 12, .block_columns = 1, .buffers = {14, 5, 1, 2},
    .scratch_bytes = 294912, .step_rows = 12, .step_depth = 5};

const Schedule pool_on_8x6 = {
    .grid = {8, 6}, .block_rows = 8, .block_columns = 1, .buffers = {6, 2},
    .orientation = ShardOrientation::ColMajor};

const Schedule rearrange_on_8x6 = {
    .grid = {8, 6}, .block_rows = 1, .block_columns = 4, .buffers = {64, 2},
    .orientation = ShardOrientation::ColMajor};

const Schedule matmul_on_3x8 = {
    .grid = {3, 8}, .block_rows = 1, .block_columns = 1, .buffers = {8, 8, 2, 2},
    .scratch_bytes = 4096, .step_depth = 8};

const Schedule matmul_on_1x6 = {
    .grid = {1, 6}, .block_rows = 2, .block_columns = 1, .buffers = {4, 2, 1, 2},
    .scratch_bytes = 8192, .step_rows = 2, .step_depth = 2};

const Schedule softmax_on_2x8 = {
    .grid = {2, 8}, .block_rows = 1, .block_columns = 1, .buffers = {1, 1}};

const Schedule to_layout_on_1x6 = {
    .grid = {1, 6}, .block_rows = 2, .block_columns = 1, .buffers = {2, 2}};

// Chains: element-wise ops that run on a tile in one pass.

const Chain mul_chain = chain([](Term x) { return mul(x, 0.0625); });
const Chain relu_chain = chain([](Term x) { return relu(x); });

// What an op gets in place of an argument that it goes without.

const std::vector<Tensor> no_extras{};
const Chain no_epilogue{};

// Windows: how a convolution or a pool slides over its image.

const Window window_3x3_over_8x8 = {
    .image = {8, 8}, .kernel = {3, 3}, .strides = {1, 1}, .dilations = {1, 1}, .pad_before = {1, 1},
    .pad_after = {1, 1}, .image_dilations = {1, 1}};

const Window window_2x2_over_8x8_stride_2 = {
    .image = {8, 8}, .kernel = {2, 2}, .strides = {2, 2}, .dilations = {1, 1}, .pad_before = {0, 0},
    .pad_after = {0, 0}, .image_dilations = {1, 1}};

/// Where each weight lies in the DRAM images that weights.bin holds.
struct Weights {
  explicit Weights(Device& device) : device(device) {}

  Device& device;

  Tensor conv1_weight = device.weight({9, 16}, ElementType::F32, {dram_tiles, 0x0});
  Tensor conv1_bias = device.weight({16}, ElementType::F32, {dram_tiles, 0x1000});
  Tensor conv2_weight = device.weight({144, 32}, ElementType::F32, {dram_tiles, 0x2000});
  Tensor conv2_bias = device.weight({32}, ElementType::F32, {dram_tiles, 0x3000});
  Tensor fc1_weight = device.weight({512, 64}, ElementType::F32, {dram_tiles, 0x4000});
  Tensor fc1_bias = device.weight({64}, ElementType::F32, {dram_tiles, 0x7000});
  Tensor fc2_weight = device.weight({64, 10}, ElementType::F32, {dram_tiles, 0x8000});
  Tensor fc2_bias = device.weight({10}, ElementType::F32, {dram_tiles, 0x9000});
};

std::vector<Tensor> forward(Device& device, const Weights& weights, const Tensor& pixels) {
  const Tensor pixels_in_l1 =  // f32 [360, 1, 8, 8]
      to_layout(device, pixels, {"pixels", {l1_height_sharded_288x32, 0x165000}, to_layout_on_5x8});

  const Tensor scale =  // f32 [360, 1, 8, 8]
      fused(device, {pixels_in_l1}, mul_chain, ElementType::F32,
            {"scale", {l1_height_sharded_288x32, 0x15c000}, fused_on_5x8});
  deallocate(device, pixels_in_l1);

  const Tensor conv1_reshape =  // f32 [360, 64, 1]
      reshape(device, scale, /*shape=*/{360, 64, 1},
              {"conv1", {l1_height_sharded_576x32, 0x14a000}, reshape_on_5x8});
  deallocate(device, scale);

  const Tensor conv1 =  // f32 [360, 64, 16]
      conv(device, conv1_reshape, weights.conv1_weight, weights.conv1_bias, no_extras,
           window_3x3_over_8x8, /*groups=*/1, relu_chain, MathFidelity::Exact,
           {"conv1", {l1_height_sharded_608x32, 0x137000}, conv_on_5x8});
  deallocate(device, conv1_reshape);

  const Tensor conv2 =  // f32 [360, 64, 32]
      conv(device, conv1, weights.conv2_weight, weights.conv2_bias, no_extras, window_3x3_over_8x8,
           /*groups=*/1, relu_chain, MathFidelity::Exact,
           {"conv2", {l1_height_sharded_512x32, 0x15e000}, conv_on_8x8});
  deallocate(device, conv1);

  const Tensor pool_result =  // f32 [360, 16, 32]
      pool(device, conv2, ReduceKind::Max, window_2x2_over_8x8_stride_2,
           {"pool", {l1_height_sharded_256x32, 0x156000}, pool_on_8x6});
  deallocate(device, conv2);

  const Tensor flatten =  // f32 [360, 512]
      rearrange(device, pool_result, /*shape=*/{360, 512}, /*sizes=*/{360, 32, 16},
                /*strides=*/{512, 1, 32}, /*offset=*/0,
                {"flatten", {l1_block_sharded_64x64, 0x16a000}, rearrange_on_8x6});
  deallocate(device, pool_result);

  const Tensor fc1 =  // f32 [360, 64]
      matmul(device, flatten, weights.fc1_weight, weights.fc1_bias, no_extras, relu_chain,
             MathFidelity::Exact, {"fc1", {l1_block_sharded_64x32, 0x168000}, matmul_on_3x8});
  deallocate(device, flatten);

  const Tensor fc2 =  // f32 [360, 10]
      matmul(device, fc1, weights.fc2_weight, weights.fc2_bias, no_extras, no_epilogue,
             MathFidelity::Exact, {"fc2", {l1_height_sharded_32x32, 0x16d000}, matmul_on_1x6});
  deallocate(device, fc1);

  const Tensor probabilities =  // f32 [360, 10]
      softmax(device, fc2, {"probabilities", {l1_height_sharded_32x32, 0x16c000}, softmax_on_2x8});
  deallocate(device, fc2);

  const Tensor probabilities_on_host =  // f32 [360, 10]
      to_layout(device, probabilities, {"probabilities", {host}, to_layout_on_1x6});
  deallocate(device, probabilities);

  return {probabilities_on_host};
}

}  // namespace

Program program() {
  const Chip chip = {
      .grid = {8, 8},
      .l1_bytes = 1499136,
      .l1_reserved_bytes = 103712,
      .dram_banks = {{0, 11}, {0, 1}, {0, 5}, {0, 7}, {5, 1}, {5, 11}, {5, 2}, {5, 9}, {5, 8},
                     {5, 3}, {5, 5}, {5, 7}},
      .dram_bank_bytes = 1073741824,
      .alignment = 32,
      .noc = {12, 10},
      .core_xs = {1, 2, 3, 4, 6, 7, 8, 9},
      .core_ys = {1, 2, 3, 4, 5, 7, 8, 9},
      .pcie = {0, 3},
      .clock_ghz = 1.0,
      .noc_bytes_per_cycle = 32.0,
      .dram_bank_gb_per_s = 24.0,
      .pcie_gb_per_s = 32.0,
      .timing = {.calibrated = true, .launch_ns = 700.0, .product_cycles = 3.34,
                 .unpack_bytes_per_cycle = 88.9, .vector_pass_cycles = 103.0,
                 .transfer_cycles = 14.0, .transfer_bytes_per_cycle = 17.6, .overlap = 0.653,
                 .dram_read_efficiency = 0.894, .dram_write_efficiency = 0.5,
                 .upload_efficiency = 0.66, .download_efficiency = 0.25, .chunk_bytes = 20400.0,
                 .gather = {.setup_ns = 4060.0, .step_ns = 1660.0, .pair_efficiency = 0.512,
                            .line_efficiency = 0.946, .ring_efficiency = 0.82},
                 .reduce = {.setup_ns = 3690.0, .step_ns = 2490.0, .pair_efficiency = 0.692,
                            .line_efficiency = 0.834, .ring_efficiency = 0.661},
                 .exchange = {.setup_ns = 1880.0, .step_ns = 1330.0, .pair_efficiency = 0.511,
                              .line_efficiency = 0.851, .ring_efficiency = 0.66},
                 .startup_ns = 627.0, .compute_startup_ns = 1440.0, .matrix_startup_ns = 1480.0,
                 .latency_cycles = 478.0, .copy_wait_share = 0.447, .noc_efficiency = 0.999,
                 .functions = {.select = 161.0, .divide = 299.0, .sqrt = 660.0, .exp = 1980.0,
                               .log = 2000.0, .erf = 1410.0, .trig = 1630.0, .softmax = 86.0,
                               .row_statistics = 3500.0, .tilize = 146.0},
                 .call_ns = 2000.0, .dispatch_ns = 51400.0, .token_ns = 4390000.0,
                 .errors = {.matmul = 0.37, .conv = 0.36, .attention = 0.18, .norm = 1.28,
                            .elementwise = 0.27, .movement = 0.46, .collective = 0.36,
                            .other = 1.74, .host = 0.73}},
      .intrinsics = {TileMma{.intrinsic = TileIntrinsic::TENSIX_32x32x32}},
  };

  // Bytes in each DRAM bank and in each core's L1.
  const MemoryPlan plan = {
      .weight_bytes = 40960,
      .dram_bytes = 40960,
      .l1_tensor_bytes = 225280,
      .l1_peak_bytes = 528384,
      .state_bytes = 0,
  };

  return {
      .name = "digits",
      .target = "n150",
      .chip = chip,
      .plan = plan,
      .weights_fingerprint = 0x38100079428a60d0,
      .functions = {
          {
              .name = "main",
              .inputs = {
                  {"pixels", {360, 1, 8, 8}, ElementType::F32},
              },
              .outputs = {
                  {"probabilities", {360, 10}, ElementType::F32},
              },
          },
      },
      .load = loader<Weights, forward>(),
  };
}

}  // namespace models::digits
