// "transformer" for the target "n150", written by meshc.
//
// Each call ends in {node, {layout, address}, schedule}: the model's node that it came from, where
// its result goes, and how it is split over the cores.

#include "model.h"

#include <cmath>

#include "meshc/ops.h"
#include "ops/control_flow.h"

namespace models::transformer {

using namespace meshc;

namespace {

// Layouts: which memory holds a tensor, and how it is spread over the banks or cores.

const TileLayout l1_height_sharded_32x32 = {
    .space = MemorySpace::L1, .memory = TensorMemoryLayout::HeightSharded,
    .shard = ShardSpec{.grid = {1, 1}, .height = 32, .width = 32}};

const TileLayout dram_rows_bf16 = {
    .space = MemorySpace::Dram, .page = PageLayout::RowMajor, .format = DataFormat::Bf16};

const TileLayout l1_block_sharded_32x32_bfp8 = {
    .space = MemorySpace::L1, .memory = TensorMemoryLayout::BlockSharded,
    .format = DataFormat::Bfp8, .shard = ShardSpec{.grid = {2, 3}, .height = 32, .width = 32}};

const TileLayout dram_tiles_bfp8 = {.space = MemorySpace::Dram, .format = DataFormat::Bfp8};
const TileLayout dram_tiles_bf16 = {.space = MemorySpace::Dram, .format = DataFormat::Bf16};

const TileLayout l1_height_sharded_32x32_2 = {
    .space = MemorySpace::L1, .memory = TensorMemoryLayout::HeightSharded,
    .shard = ShardSpec{.grid = {1, 2}, .height = 32, .width = 32}};

const TileLayout l1_height_sharded_32x96_bfp8 = {
    .space = MemorySpace::L1, .memory = TensorMemoryLayout::HeightSharded,
    .format = DataFormat::Bfp8, .shard = ShardSpec{.grid = {1, 2}, .height = 32, .width = 96}};

const TileLayout l1_block_sharded_32x32_bfp8_2 = {
    .space = MemorySpace::L1, .memory = TensorMemoryLayout::BlockSharded,
    .format = DataFormat::Bfp8, .shard = ShardSpec{.grid = {2, 4}, .height = 32, .width = 32}};

const TileLayout host = {
    .space = MemorySpace::Host, .memory = TensorMemoryLayout::NoneLayout,
    .page = PageLayout::RowMajor};

const TileLayout l1_height_sharded_32x32_bfp8 = {
    .space = MemorySpace::L1, .memory = TensorMemoryLayout::HeightSharded,
    .format = DataFormat::Bfp8, .shard = ShardSpec{.grid = {1, 2}, .height = 32, .width = 32}};

// Schedules: which block of an op's tiles each core computes, and in what buffers.

const Schedule to_layout_on_1x1 = {
    .grid = {1, 1}, .block_rows = 1, .block_columns = 1, .buffers = {1, 1}};

const Schedule gather_on_2x3 = {
    .grid = {2, 3}, .block_rows = 1, .block_columns = 1, .buffers = {9, 1, 2}};

const Schedule matmul_on_2x3 = {
    .grid = {2, 3}, .block_rows = 1, .block_columns = 1, .buffers = {3, 3, 2, 2},
    .scratch_bytes = 4096, .step_depth = 3};

const Schedule to_layout_on_1x2 = {
    .grid = {1, 2}, .block_rows = 1, .block_columns = 1, .buffers = {2, 2}};

const Schedule attention_on_2x3 = {
    .grid = {2, 3}, .block_rows = 1, .block_columns = 1, .buffers = {2, 2, 2, 2, 2},
    .scratch_bytes = 20480, .step_columns = 2};

const Schedule add_on_2x3 = {
    .grid = {2, 3}, .block_rows = 1, .block_columns = 1, .buffers = {2, 2, 2}};

const Schedule layer_norm_on_1x2 = {
    .grid = {1, 2}, .block_rows = 1, .block_columns = 3, .buffers = {3, 3, 3, 3}};

const Schedule matmul_on_2x4 = {
    .grid = {2, 4}, .block_rows = 1, .block_columns = 1, .buffers = {3, 3, 2, 2},
    .scratch_bytes = 4096, .step_depth = 3};

const Schedule matmul_on_2x3_2 = {
    .grid = {2, 3}, .block_rows = 1, .block_columns = 1, .buffers = {4, 4, 2, 2, 2},
    .scratch_bytes = 4096, .step_depth = 4};

const Schedule to_layout_on_2x3 = {
    .grid = {2, 3}, .block_rows = 1, .block_columns = 1, .buffers = {2, 2}};

const Schedule top_k_on_1x2 = {
    .grid = {1, 2}, .block_rows = 1, .block_columns = 1, .buffers = {1, 1, 1},
    .scratch_bytes = 768};

// What an op gets in place of an argument that it goes without.

const std::vector<Tensor> no_extras{};
const Chain no_epilogue{};
const std::vector<Tensor> no_masks{};
const std::vector<Tensor> no_query_masks{};
const std::vector<Tensor> no_head_masks{};

// Chains: element-wise ops that run on a tile in one pass.

const Chain where_chain = chain([](Term x, Term y) {
  return where(y, x, -3.4028234663852886e+38);
});

const Chain gelu_chain = chain([](Term x) { return gelu(x); });
const Chain add_chain = chain([](Term x, Term y) { return add(x, y); });

// Heads attributes.

const Heads attention_heads = {
    .count = 3, .size = 24, .query = {0, 24}, .key = {0, 24}, .value = {0, 24}};

/// Where each weight lies in the DRAM images that weights.bin holds.
struct Weights {
  explicit Weights(Device& device) : device(device) {}

  Device& device;

  Tensor embed_weight = device.weight({90, 72}, ElementType::F32, {dram_rows_bf16, 0x0});
  Tensor query_weight = device.weight({72, 72}, ElementType::F32, {dram_tiles_bfp8, 0x500});
  Tensor query_bias = device.weight({72}, ElementType::F32, {dram_tiles_bf16, 0x940});
  Tensor key_weight = device.weight({72, 72}, ElementType::F32, {dram_tiles_bfp8, 0x1140});
  Tensor key_bias = device.weight({72}, ElementType::F32, {dram_tiles_bf16, 0x1580});
  Tensor value_weight = device.weight({72, 72}, ElementType::F32, {dram_tiles_bfp8, 0x1d80});
  Tensor value_bias = device.weight({72}, ElementType::F32, {dram_tiles_bf16, 0x21c0});
  Tensor norm_scale = device.weight({72}, ElementType::F32, {dram_tiles_bf16, 0x29c0});
  Tensor norm_bias = device.weight({72}, ElementType::F32, {dram_tiles_bf16, 0x31c0});
  Tensor up_weight = device.weight({72, 100}, ElementType::F32, {dram_tiles_bfp8, 0x39c0});
  Tensor up_bias = device.weight({100}, ElementType::F32, {dram_tiles_bf16, 0x3e00});
  Tensor down_weight = device.weight({100, 72}, ElementType::F32, {dram_tiles_bfp8, 0x4600});
  Tensor down_bias = device.weight({72}, ElementType::F32, {dram_tiles_bf16, 0x4a40});
};

std::vector<Tensor> forward(Device& device, const Weights& weights, const Tensor& ids,
                            const Tensor& mask) {
  const Tensor ids_in_l1 =  // i64 [2, 19]
      to_layout(device, ids, {"ids", {l1_height_sharded_32x32, 0x16c000}, to_layout_on_1x1});

  const Tensor embed =  // f32 [2, 19, 72]
      gather(device, weights.embed_weight, ids_in_l1, /*axis=*/0,
             {"embed", {l1_block_sharded_32x32_bfp8, 0x16bbc0}, gather_on_2x3});
  deallocate(device, ids_in_l1);

  const Tensor query =  // f32 [2, 19, 72]
      matmul(device, embed, weights.query_weight, weights.query_bias, no_extras, no_epilogue,
             MathFidelity::HiFi2,
             {"/query/MatMul", {l1_block_sharded_32x32_bfp8, 0x16dbc0}, matmul_on_2x3});

  const Tensor key =  // f32 [2, 19, 72]
      matmul(device, embed, weights.key_weight, weights.key_bias, no_extras, no_epilogue,
             MathFidelity::HiFi2,
             {"/key/MatMul", {l1_block_sharded_32x32_bfp8, 0x16d780}, matmul_on_2x3});

  const Tensor value =  // f32 [2, 19, 72]
      matmul(device, embed, weights.value_weight, weights.value_bias, no_extras, no_epilogue,
             MathFidelity::HiFi2,
             {"/value/MatMul", {l1_block_sharded_32x32_bfp8, 0x16d340}, matmul_on_2x3});

  const Tensor mask_in_l1 =  // bool [2, 1, 1, 19]
      to_layout(device, mask, {"mask", {l1_height_sharded_32x32_2, 0x16cf40}, to_layout_on_1x2});

  const Tensor context_view =  // bool [2, 1, 19]
      view(device, mask_in_l1, /*shape=*/{2, 1, 19}, {"context", {l1_height_sharded_32x32_2}});

  const Tensor context =  // f32 [2, 19, 72]
      attention(device, query, key, value, no_masks, {context_view}, no_query_masks, no_head_masks,
                /*width=*/72, /*scale=*/0.25, where_chain, NanGuard::NoRows, attention_heads,
                /*band=*/std::nullopt, MathFidelity::HiFi2,
                {"context", {l1_block_sharded_32x32_bfp8, 0x16cb00}, attention_on_2x3});
  deallocate(device, query);
  deallocate(device, key);
  deallocate(device, value);
  deallocate(device, mask_in_l1);

  const Tensor residual =  // f32 [2, 19, 72]
      add(device, context, embed,
          {"residual", {l1_block_sharded_32x32_bfp8, 0x16dbc0}, add_on_2x3});
  deallocate(device, embed);
  deallocate(device, context);

  const Tensor norm =  // f32 [2, 19, 72]
      layer_norm(device, residual, weights.norm_scale, weights.norm_bias,
                 /*epsilon=*/9.999999747378752e-06,
                 {"norm", {l1_height_sharded_32x96_bfp8, 0x16cf00}, layer_norm_on_1x2});
  deallocate(device, residual);

  const Tensor up =  // f32 [2, 19, 100]
      matmul(device, norm, weights.up_weight, weights.up_bias, no_extras, gelu_chain,
             MathFidelity::HiFi2,
             {"/up/MatMul", {l1_block_sharded_32x32_bfp8_2, 0x16dbc0}, matmul_on_2x4});

  const Tensor down =  // f32 [2, 19, 72]
      matmul(device, up, weights.down_weight, weights.down_bias, {norm}, add_chain,
             MathFidelity::HiFi2,
             {"/down/MatMul", {l1_block_sharded_32x32_bfp8, 0x16cac0}, matmul_on_2x3_2});
  deallocate(device, norm);
  deallocate(device, up);

  const Tensor hidden_on_host =  // f32 [2, 19, 72]
      to_layout(device, down, {"hidden", {host}, to_layout_on_2x3});

  const auto [top_values, top_indices] =  // f32 [2, 19, 3], i64 [2, 19, 3]
      top_k(device, down, /*k=*/3, /*largest=*/true,
            {"top",
             {{l1_height_sharded_32x32_bfp8, 0x16dbc0}, {l1_height_sharded_32x32_2, 0x16aac0}},
             top_k_on_1x2});
  deallocate(device, down);

  const Tensor where_on_host =  // i64 [2, 19, 3]
      to_layout(device, top_indices, {"where", {host}, to_layout_on_1x2});
  deallocate(device, top_indices);

  const Tensor best_on_host =  // f32 [2, 19, 3]
      to_layout(device, top_values, {"best", {host}, to_layout_on_1x2});
  deallocate(device, top_values);

  return {hidden_on_host, best_on_host, where_on_host};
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
      .weight_bytes = 21056,
      .dram_bytes = 21056,
      .l1_tensor_bytes = 13632,
      .l1_peak_bytes = 42048,
      .state_bytes = 0,
  };

  return {
      .name = "transformer",
      .target = "n150",
      .chip = chip,
      .plan = plan,
      .weights_fingerprint = 0x26f188102a41a3d9,
      .functions = {
          {
              .name = "main",
              .inputs = {
                  {"ids", {2, 19}, ElementType::I64},
                  {"mask", {2, 1, 1, 19}, ElementType::Bool},
              },
              .outputs = {
                  {"hidden", {2, 19, 72}, ElementType::F32},
                  {"best", {2, 19, 3}, ElementType::F32},
                  {"where", {2, 19, 3}, ElementType::I64},
              },
          },
      },
      .kept_in_bf16 = {
          {"table", "stored in rows: block formats exist only in tiles"},
          {"query.b",
           "a bias, scale or other broadcast constant: its error would repeat in every row"},
          {"key.b",
           "a bias, scale or other broadcast constant: its error would repeat in every row"},
          {"value.b",
           "a bias, scale or other broadcast constant: its error would repeat in every row"},
          {"scale",
           "a bias, scale or other broadcast constant: its error would repeat in every row"},
          {"shift",
           "a bias, scale or other broadcast constant: its error would repeat in every row"},
          {"up.b",
           "a bias, scale or other broadcast constant: its error would repeat in every row"},
          {"down.b",
           "a bias, scale or other broadcast constant: its error would repeat in every row"},
      },
      .load = loader<Weights, forward>(),
  };
}

}  // namespace models::transformer
