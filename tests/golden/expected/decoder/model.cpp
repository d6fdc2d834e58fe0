// "decoder" for the target "n150", written by meshc.
//
// Each call ends in {node, {layout, address}, schedule}: the model's node that it came from, where
// its result goes, and how it is split over the cores.

#include "model.h"

#include <cmath>
#include <tuple>

#include "meshc/ops.h"
#include "ops/control_flow.h"

namespace models::decoder {

using namespace meshc;

namespace {

// Layouts: which memory holds a tensor, and how it is spread over the banks or cores.

const TileLayout l1_height_sharded_32x64 = {
    .space = MemorySpace::L1, .memory = TensorMemoryLayout::HeightSharded,
    .shard = ShardSpec{.grid = {1, 1}, .height = 32, .width = 64}};

const TileLayout l1_width_sharded_32x32 = {
    .space = MemorySpace::L1, .memory = TensorMemoryLayout::WidthSharded,
    .shard = ShardSpec{.grid = {1, 2}, .height = 32, .width = 32}};

const TileLayout dram_tiles = {.space = MemorySpace::Dram};

const TileLayout l1_width_sharded_32x32_2 = {
    .space = MemorySpace::L1, .memory = TensorMemoryLayout::WidthSharded,
    .shard = ShardSpec{.grid = {1, 4}, .height = 32, .width = 32}};

const TileLayout host = {
    .space = MemorySpace::Host, .memory = TensorMemoryLayout::NoneLayout,
    .page = PageLayout::RowMajor};

// Schedules: which block of an op's tiles each core computes, and in what buffers.

const Schedule to_layout_on_1x2 = {
    .grid = {1, 2}, .block_rows = 1, .block_columns = 1, .buffers = {2, 2}};

const Schedule softmax_on_1x1 = {
    .grid = {1, 1}, .block_rows = 1, .block_columns = 2, .buffers = {2, 2}};

const Schedule matmul_on_1x2 = {
    .grid = {1, 2}, .block_rows = 1, .block_columns = 1, .buffers = {2, 2, 2, 2},
    .scratch_bytes = 4096, .step_depth = 2};

const Schedule store_on_1x2 = {
    .grid = {1, 2}, .block_rows = 1, .block_columns = 1, .buffers = {2, 2, 2}};

const Schedule mul_on_1x1 = {
    .grid = {1, 1}, .block_rows = 1, .block_columns = 2, .buffers = {2, 2, 2}};

const Schedule layer_norm_on_1x1 = {
    .grid = {1, 1}, .block_rows = 1, .block_columns = 2, .buffers = {2, 2, 2}};

const Schedule matmul_on_1x4 = {
    .grid = {1, 4}, .block_rows = 1, .block_columns = 1, .buffers = {2, 2, 2},
    .scratch_bytes = 4096, .step_depth = 2};

const Schedule matmul_on_1x2_2 = {
    .grid = {1, 2}, .block_rows = 1, .block_columns = 1, .buffers = {4, 4, 2, 2},
    .scratch_bytes = 4096, .step_depth = 4};

// What an op gets in place of an argument that it goes without.

const std::optional<Tensor> no_bias{};
const std::vector<Tensor> no_extras{};

// Chains: element-wise ops that run on a tile in one pass.

const Chain add_chain = chain([](Term x, Term y) { return add(y, x); });
const Chain tanh_chain = chain([](Term x) { return tanh(x); });

/// The model's nodes that the calls of `layer` come from, with a row for each layer.
struct LayerNodes {
  std::string_view key, present, mix, mix_mul, norm, up, down;
};

constexpr LayerNodes layer_nodes[] = {
    {"/decoder/layer.0/key/MatMul", "present.0", "/decoder/layer.0/mix/Softmax",
     "/decoder/layer.0/mix/Mul", "/decoder/layer.0/norm/LayerNormalization",
     "/decoder/layer.0/up/MatMul", "/decoder/layer.0/down/MatMul"},
    {"/decoder/layer.1/key/MatMul", "present.1", "/decoder/layer.1/mix/Softmax",
     "/decoder/layer.1/mix/Mul", "/decoder/layer.1/norm/LayerNormalization",
     "/decoder/layer.1/up/MatMul", "/decoder/layer.1/down/MatMul"},
    {"/decoder/layer.2/key/MatMul", "present.2", "/decoder/layer.2/mix/Softmax",
     "/decoder/layer.2/mix/Mul", "/decoder/layer.2/norm/LayerNormalization",
     "/decoder/layer.2/up/MatMul", "/decoder/layer.2/down/MatMul"},
    {"/decoder/layer.3/key/MatMul", "present.3", "/decoder/layer.3/mix/Softmax",
     "/decoder/layer.3/mix/Mul", "/decoder/layer.3/norm/LayerNormalization",
     "/decoder/layer.3/up/MatMul", "/decoder/layer.3/down/MatMul"},
    {"/decoder/layer.4/key/MatMul", "present.4", "/decoder/layer.4/mix/Softmax",
     "/decoder/layer.4/mix/Mul", "/decoder/layer.4/norm/LayerNormalization",
     "/decoder/layer.4/up/MatMul", "/decoder/layer.4/down/MatMul"},
};

/// Where the weights of one layer lie.
struct LayerWeights {
  LayerWeights(Device& device, Int index) : device(device), index(index) {}

  Device& device;
  Int index;

  Tensor key_weight = device.weight({64, 64}, ElementType::F32, {dram_tiles, 0x0 + index * 0x4000});
  Tensor norm_scale = device.weight({64}, ElementType::F32, {dram_tiles, 0x1000 + index * 0x4000});

  Tensor up_weight =
      device.weight({64, 128}, ElementType::F32, {dram_tiles, 0x2000 + index * 0x4000});

  Tensor down_weight =
      device.weight({128, 64}, ElementType::F32, {dram_tiles, 0x3000 + index * 0x4000});
};

/// One of 5 equal layers.
Tensor layer(Device& device, const LayerWeights& weights, Int index, const Tensor& hidden,
             const Tensor& past, const Tensor& gate_result) {
  const LayerNodes& nodes = layer_nodes[index];

  const Tensor key =  // f32 [32, 64]
      matmul(device, hidden, weights.key_weight, no_bias, {past}, add_chain, MathFidelity::Exact,
             {nodes.key, {l1_height_sharded_32x64, 0x168000}, matmul_on_1x2});
  deallocate(device, hidden);

  store(device, past, key,
        {nodes.present, {dram_tiles, 0x18000 + index * 0x1000, kInPlace}, store_on_1x2});

  const Tensor mix =  // f32 [32, 64]
      softmax(device, key, {nodes.mix, {l1_height_sharded_32x64, 0x16c000}, softmax_on_1x1});
  deallocate(device, key);

  const Tensor mix_mul =  // f32 [32, 64]
      mul(device, mix, gate_result,
          {nodes.mix_mul, {l1_height_sharded_32x64, 0x168000}, mul_on_1x1});
  deallocate(device, mix);

  const Tensor norm =  // f32 [32, 64]
      layer_norm(device, mix_mul, weights.norm_scale, no_bias, /*epsilon=*/9.999999747378752e-06,
                 {nodes.norm, {l1_height_sharded_32x64, 0x16c000}, layer_norm_on_1x1});

  const Tensor up =  // f32 [32, 128]
      matmul(device, norm, weights.up_weight, no_bias, no_extras, tanh_chain, MathFidelity::Exact,
             {nodes.up, {l1_width_sharded_32x32_2, 0x167000}, matmul_on_1x4});
  deallocate(device, norm);

  const Tensor down =  // f32 [32, 64]
      matmul(device, up, weights.down_weight, no_bias, {mix_mul}, add_chain, MathFidelity::Exact,
             {nodes.down, {l1_width_sharded_32x32, 0x16d000}, matmul_on_1x2_2});
  deallocate(device, mix_mul);
  deallocate(device, up);

  return down;
}

/// Where each weight lies in the DRAM images that weights.bin holds.
struct Weights {
  explicit Weights(Device& device) : device(device) {}

  Device& device;

  std::array<LayerWeights, 5> layers = for_each_layer<LayerWeights, 5>(device);

  Tensor decoder_layer_5_key_weight =
      device.weight({64, 64}, ElementType::F32, {dram_tiles, 0x14000});

  Tensor decoder_layer_5_norm_scale = device.weight({64}, ElementType::F32, {dram_tiles, 0x15000});

  Tensor decoder_layer_5_up_weight =
      device.weight({64, 128}, ElementType::F32, {dram_tiles, 0x16000});

  Tensor decoder_layer_5_down_weight =
      device.weight({128, 64}, ElementType::F32, {dram_tiles, 0x17000});
};

std::vector<Tensor> forward(Device& device, const Weights& weights, const Tensor& x,
                            const Tensor& gate) {
  const Tensor past_0 = device.state("past.0");
  const Tensor past_1 = device.state("past.1");
  const Tensor past_2 = device.state("past.2");
  const Tensor past_3 = device.state("past.3");
  const Tensor past_4 = device.state("past.4");
  const Tensor past_5 = device.state("past.5");

  const Tensor gate_in_l1 =  // f32 [32, 64]
      to_layout(device, gate, {"gate", {l1_height_sharded_32x64, 0x16c000}, to_layout_on_1x2});

  const Tensor gate_result =  // f32 [32, 64]
      softmax(device, gate_in_l1,
              {"/gate/Softmax", {l1_height_sharded_32x64, 0x16a000}, softmax_on_1x1});
  deallocate(device, gate_in_l1);

  const Tensor x_in_l1 =  // f32 [32, 64]
      to_layout(device, x, {"x", {l1_width_sharded_32x32, 0x16d000}, to_layout_on_1x2});

  Tensor hidden = x_in_l1;
  const Tensor all_past[] = {past_0, past_1, past_2, past_3, past_4};
  for (Int index = 0; index < 5; ++index) {
    hidden = layer(device, weights.layers[index], index, hidden, all_past[index], gate_result);
  }

  const Tensor decoder_layer_5_key =  // f32 [32, 64]
      matmul(device, hidden, weights.decoder_layer_5_key_weight, no_bias, {past_5}, add_chain,
             MathFidelity::Exact,
             {"/decoder/layer.5/key/MatMul", {l1_height_sharded_32x64, 0x168000}, matmul_on_1x2});
  deallocate(device, hidden);

  store(device, past_5, decoder_layer_5_key,
        {"present.5", {dram_tiles, 0x1d000, kInPlace}, store_on_1x2});

  const Tensor decoder_layer_5_mix =  // f32 [32, 64]
      softmax(device, decoder_layer_5_key,
              {"/decoder/layer.5/mix/Softmax", {l1_height_sharded_32x64, 0x16c000},
               softmax_on_1x1});
  deallocate(device, decoder_layer_5_key);

  const Tensor decoder_layer_5_mix_mul =  // f32 [32, 64]
      mul(device, decoder_layer_5_mix, gate_result,
          {"/decoder/layer.5/mix/Mul", {l1_height_sharded_32x64, 0x168000}, mul_on_1x1});
  deallocate(device, gate_result);
  deallocate(device, decoder_layer_5_mix);

  const Tensor decoder_layer_5_norm =  // f32 [32, 64]
      layer_norm(device, decoder_layer_5_mix_mul, weights.decoder_layer_5_norm_scale, no_bias,
                 /*epsilon=*/9.999999747378752e-06,
                 {"/decoder/layer.5/norm/LayerNormalization", {l1_height_sharded_32x64, 0x16c000},
                  layer_norm_on_1x1});

  const Tensor decoder_layer_5_up =  // f32 [32, 128]
      matmul(device, decoder_layer_5_norm, weights.decoder_layer_5_up_weight, no_bias, no_extras,
             tanh_chain, MathFidelity::Exact,
             {"/decoder/layer.5/up/MatMul", {l1_width_sharded_32x32_2, 0x16b000}, matmul_on_1x4});
  deallocate(device, decoder_layer_5_norm);

  const Tensor decoder_layer_5_down =  // f32 [32, 64]
      matmul(device, decoder_layer_5_up, weights.decoder_layer_5_down_weight, no_bias,
             {decoder_layer_5_mix_mul}, add_chain, MathFidelity::Exact,
             {"/decoder/layer.5/down/MatMul", {l1_width_sharded_32x32, 0x16d000}, matmul_on_1x2_2});
  deallocate(device, decoder_layer_5_mix_mul);
  deallocate(device, decoder_layer_5_up);

  const Tensor decoder_layer_5_add_on_host =  // f32 [32, 64]
      to_layout(device, decoder_layer_5_down, {"/decoder/layer.5/Add", {host}, to_layout_on_1x2});
  deallocate(device, decoder_layer_5_down);

  return {decoder_layer_5_add_on_host};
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
      .weight_bytes = 98304,
      .dram_bytes = 122880,
      .l1_tensor_bytes = 28672,
      .l1_peak_bytes = 77824,
      .state_bytes = 24576,
  };

  return {
      .name = "decoder",
      .target = "n150",
      .chip = chip,
      .plan = plan,
      .weights_fingerprint = 0x4b3105de1c46eb36,
      .functions = {
          {
              .name = "main",
              .inputs = {
                  {"x", {32, 64}, ElementType::F32},
                  {"gate", {32, 64}, ElementType::F32},
              },
              .outputs = {
                  {"/decoder/layer.5/Add", {32, 64}, ElementType::F32},
              },
          },
      },
      .state = {
          {{"past.0", {32, 64}, ElementType::F32}, "present.0", {dram_tiles, 0x18000}},
          {{"past.1", {32, 64}, ElementType::F32}, "present.1", {dram_tiles, 0x19000}},
          {{"past.2", {32, 64}, ElementType::F32}, "present.2", {dram_tiles, 0x1a000}},
          {{"past.3", {32, 64}, ElementType::F32}, "present.3", {dram_tiles, 0x1b000}},
          {{"past.4", {32, 64}, ElementType::F32}, "present.4", {dram_tiles, 0x1c000}},
          {{"past.5", {32, 64}, ElementType::F32}, "present.5", {dram_tiles, 0x1d000}},
      },
      .load = loader<Weights, forward>(),
  };
}

}  // namespace models::decoder
