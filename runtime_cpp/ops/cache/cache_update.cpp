// Writes the keys or values of new tokens into a cache.
#include <algorithm>

#include "device/tile_reader.h"
#include "device/tile_writer.h"
#include "meshc/execute.h"
#include "ops/cache/sequences.h"
#include "ops/run.h"
#include "ops/tile_hints.h"

namespace meshc {
namespace {

enum CacheUpdateOperand : std::size_t { kCache, kNewRows, kWritingUsers };

struct CacheUpdatePlan {
  /// The tile rows of each head fall into strips by their remainder, and all users' strips are
  /// dealt to the cores in turn. This gives a core's first strip of a user, which may be past the
  /// last. It does not depend on the sequence, so sequences that overlap are written in order.
  Int first_strip(Int user, Int core) const {
    const Int distance = core - user * heads * strips.value() % cores;
    return distance < 0 ? distance + cores.value() : distance;
  }

  SequenceOperands operands;
  Int sequences;
  Int tokens;
  Int heads;
  Divisor strips;
  Divisor cores;
};

/// Some positions of one head within a tile row of the cache, and where their values come from.
struct CachePiece {
  Int matrix;
  Interval positions;
  Int first_row;
  Int first_column;
};

/// Calls `visit(column, source column, count)` for the runs of some of a head's columns that lie
/// within a face on both sides.
template <class Visit>
void for_each_run(const CachePiece& piece, Interval columns, Visit visit) {
  for_each_part(columns, kFaceSide, [&](Interval face) {
    const Int shift = piece.first_column;
    for_each_part({face.first + shift, face.end + shift}, kFaceSide, [&](Interval run) {
      visit(run.first - shift, run.first, static_cast<int>(run.size()));
    });
  });
}

class CacheWriter {
 public:
  explicit CacheWriter(Core& core) : core_(core), tiles_(core, kNewRows), writer_(core) {}

  void write(const CachePiece& piece) {
    piece.positions.size() == kTileSide ? write_tiles(piece) : write_rows(piece);
  }

 private:
  void write_tiles(const CachePiece& piece) {
    const Geometry& cache = writer_.geometry();
    const Int tile_row = piece.matrix * cache.matrix_tile_rows + piece.positions.first / kTileSide;

    for_each_part({0, cache.columns}, kTileSide, [&](Interval columns) {
      const auto open = writer_.open({tile_row, columns.first / kTileSide});
      for_each_part({piece.first_row, piece.first_row + kTileSide}, kTileSide, [&](Interval rows) {
        for_each_run(piece, columns, [&](Int column, Int source, int count) {
          const float* values = tiles_.read({rows.first / kTileSide, source / kTileSide});
          for (Int row = rows.first; row < rows.end && core_.has_data(); ++row) {
            std::copy_n(values + tile_offset(row % kTileSide, source % kTileSide), count,
                        open.values + tile_offset(row - piece.first_row, column % kTileSide));
          }
        });
      });
      writer_.close(open);
    });
  }

  /// A row of a face is written once and whole, so a block format disturbs no other value.
  void write_rows(const CachePiece& piece) {
    const Geometry& cache = writer_.geometry();
    RowAccess<float> rows(core_, core_.operand(kNewRows));
    RowAccess<float> result(core_, core_.result(0));

    for (Int done = 0; done < piece.positions.size(); ++done) {
      const Int row = piece.matrix * cache.rows + piece.positions.first + done;
      hint_columns(core_, *core_.operand(kNewRows).tensor, piece.first_row + done,
                   piece.first_column, piece.first_column + cache.columns);
      hint_columns(core_, *core_.result(0).tensor, row, 0, cache.columns);

      for_each_part({0, cache.columns}, kFaceSide, [&](Interval face) {
        float values[kFaceSide];
        for_each_run(piece, face, [&](Int column, Int source, int count) {
          rows.read(piece.first_row + done, source, count, values + (column - face.first));
        });
        result.write(row, face.first, static_cast<int>(face.size()), values);
      });
    }
  }

  Core& core_;
  TileReader<float> tiles_;
  TileWriter<float> writer_;
};

void copy_share_of_cache(Core& core, Int cores) {
  TileReader<float> cache(core, kCache);
  TileWriter<float> writer(core);
  const Geometry& geometry = writer.geometry();

  for (Int row = core.index(); row < geometry.tile_rows; row += cores) {
    for (Int column = 0; column < geometry.tile_columns; ++column) {
      const auto open = writer.open({row, column});
      const float* values = cache.read({row, column});
      if (core.has_data()) {
        std::copy_n(values, open.extent.span(), open.values);
      }
      writer.close(open);
    }
  }
}

void update_cache_on_core(Core& core, const CacheUpdatePlan& plan) {
  const Geometry& cache = core.result(0).tensor->geometry();
  const std::span sequences(core.registers().take<Sequence>(plan.sequences), plan.sequences);
  plan.operands.read(core, 0, sequences);
  CacheWriter writer(core);

  for (Int index = 0; index < plan.sequences; ++index) {
    const auto [user, start] = sequences[index];
    if (sequences[index].is_idle()) {
      continue;
    }
    const Interval kept{start, std::min(start + plan.tokens, cache.rows)};
    for (Int strip = plan.first_strip(user, core.index()); strip < plan.heads * plan.strips.value();
         strip += plan.cores.value()) {
      const Int head = strip / plan.strips;
      for (Int tile = kept.first / kTileSide; tile * kTileSide < kept.end; ++tile) {
        const Interval positions = kept & Interval::of_tiles(tile);
        if (positions.size() > 0 && tile % plan.strips == strip % plan.strips) {
          const Int first_row = index * plan.tokens + positions.first - start;
          writer.write({user * plan.heads + head, positions, first_row, head * cache.columns});
        }
      }
    }
  }
}

}  // namespace

void execute::cache_update(OpRun& run, const Tensor& cache, const Tensor& rows, const Tensor& users,
                           const Tensor&, const Tensor&) {
  const Chip& chip = run.device().chip();
  const Int chip_cores = chip.grid.rows * chip.grid.columns;
  const Int sequences = users.shape()[0];
  const Int tokens = rows.shape()[0] / sequences;
  const Int writers = cache.shape()[0] * cache.shape()[1] * tiles_for(tokens);
  const bool copies = !run.overwrites(cache);
  const Int cores = copies ? chip_cores : std::min(chip_cores, writers);

  const CacheUpdatePlan plan{
      .operands = {kWritingUsers, cache.shape()[0], run.device().take_position(0)},
      .sequences = sequences,
      .tokens = tokens,
      .heads = cache.shape()[1],
      .strips = Divisor(tiles_for(tokens)),
      .cores = Divisor(cores)};

  std::vector<OpRun::Phase> phases;
  if (copies) {
    phases.push_back({[&](Core& core) { copy_share_of_cache(core, cores); }, prod(cache.shape())});
  }
  const auto update = [&](Core& core) {
    core.always_transfer();
    update_cache_on_core(core, plan);
  };
  phases.push_back({update, 2 * prod(rows.shape()) + cores * kTileSize});
  run.has_indirect_addresses();
  run.on_first_cores(cores, phases);
}

}  // namespace meshc
