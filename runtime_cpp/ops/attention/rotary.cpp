// Rotary position embedding.
#include <algorithm>

#include "kernels/vector/rows.h"
#include "meshc/execute.h"
#include "ops/elementwise/broadcast.h"
#include "ops/run.h"
#include "ops/streaming_writer.h"
#include "ops/tile_hints.h"

namespace meshc {
namespace {

/// Reads the tiles of an operand that lie in one tile row of the result.
class RotaryOperand {
 public:
  RotaryOperand(Core& core, std::size_t operand, const BatchMap& batches)
      : core_(core), tiles_(core, operand), batches_(batches) {}

  Int tile_columns() const { return tiles_.geometry().tile_columns; }

  const float* read(Int row, Int column) { return tiles_.read({own_row(row), column}); }

  void hint(Int row, Int column) const {
    hint_tile(core_, tiles_.tensor(), {own_row(row), column});
  }

 private:
  Int own_row(Int row) const {
    const Geometry& result = core_.result(0).tensor->geometry();
    return batches_(result.matrix_of(row)) * result.matrix_tile_rows + result.within_matrix(row);
  }

  Core& core_;
  TileReader<float> tiles_;
  const BatchMap& batches_;
};

/// For heads of whole tiles, whose halves are whole faces.
void rotate_faces(Core& core, std::span<const BatchMap> batches, bool streams) {
  RotaryOperand input(core, 0, batches[0]);
  RotaryOperand cosines(core, 1, batches[1]);
  RotaryOperand sines(core, 2, batches[2]);

  // A head has this many tiles, and so each of its halves has this many faces.
  const Int half = cosines.tile_columns();

  StreamingWriter<float>(core, streams).write_block([&](const auto& open) {
    const auto [row, column] = open.tile;
    const Int within = column % half;
    input.hint(row, column + half);

    const float* own = input.read(row, column);
    const float* cosine = cosines.read(row, within);
    const float* sine = sines.read(row, within);
    core.count_vector_passes(rotary_passes());
    if (core.has_data()) {
      for_each_span(open.extent, [&](int offset, int count) {
        multiply_faces(own + offset, cosine + offset, count, open.values + offset);
      });
    }

    for (int face = 0; face < 2; ++face) {
      const Int partner = (2 * within + face + half) % (2 * half);
      const float* other = input.read(row, column - within + partner / 2);
      for (int top = 0; top < open.extent.rows && core.has_data(); top += kFaceSide) {
        const int offset = tile_offset(top, face * kFaceSide);
        add_face_product(other + tile_offset(top, partner % 2 * kFaceSide), sine + offset,
                         std::min(kFaceSide, open.extent.rows - top) * kFaceSide,
                         open.values + offset);
      }
    }
  });
}

/// For any other head. A run of columns ends wherever a face or half a head does.
void rotate_runs(Core& core, std::span<const BatchMap> batches, Int size, bool streams) {
  RotaryOperand input(core, 0, batches[0]);
  RotaryOperand cosines(core, 1, batches[1]);
  RotaryOperand sines(core, 2, batches[2]);
  const Int half = size / 2;

  StreamingWriter<float>(core, streams).write_block([&](const auto& open) {
    const Int row = open.tile.row;
    const Int left = open.tile.column * kTileSide;
    core.count_vector_passes(rotary_passes());

    for (const bool crosses : {false, true}) {
      for (int done = 0; done < open.extent.columns;) {
        const Int within = (left + done) % size;
        const Int source = left + done + (!crosses ? 0 : within < half ? half : -half);
        const auto from = static_cast<int>(source % kTileSide);
        const auto at = static_cast<int>(within % kTileSide);
        const int count = std::min({static_cast<int>(half - within % half), left_in_face(done),
                                    left_in_face(from), left_in_face(at)});

        const float* x = input.read(row, source / kTileSide);
        const float* table = (crosses ? sines : cosines).read(row, within / kTileSide);
        for (int r = 0; r < open.extent.rows && core.has_data(); ++r) {
          float* sums = open.values + tile_offset(r, done);
          for (int i = 0; i < count; ++i) {
            const float product = x[tile_offset(r, from) + i] * table[tile_offset(r, at) + i];
            sums[i] = crosses ? sums[i] + product : product;
          }
        }
        done += count;
      }
    }
  });
}

}  // namespace

void execute::rotary(OpRun& run, const Tensor& input, const Tensor& cosines, const Tensor& sines,
                     const Tensor& result) {
  const BatchMap batches[] = {{input.shape(), result.shape()},
                              {cosines.shape(), result.shape()},
                              {sines.shape(), result.shape()}};
  const bool streams = pays_to_stream(run);
  const Int size = cosines.shape().back();
  run.on_cores([&](Core& core) {
    size % kTileSide == 0 ? rotate_faces(core, batches, streams)
                          : rotate_runs(core, batches, size, streams);
  });
}

}  // namespace meshc
