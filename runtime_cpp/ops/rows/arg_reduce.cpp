// Where the largest or smallest value stands along one dimension.
#include <algorithm>
#include <bit>
#include <cmath>

#include "device/tile_reader.h"
#include "device/tile_writer.h"
#include "meshc/execute.h"
#include "ops/run.h"
#include "ops/tile_hints.h"

namespace meshc {
namespace {

/// The positions that one result tile searches, and its place among those that search the same.
struct SearchedSpan {
  TileIndex tile;
  Int begin;
  Int end;
};

/// Streams the tiles along the axis past the best values so far, which never leave the core.
template <class T>
class ArgReducer {
 public:
  using Open = TileWriter<Int>::Open;

  ArgReducer(Core& core, ReduceKind kind, Int axis, bool last)
      : core_(core),
        input_(core, 0),
        axis_(axis),
        largest_(kind == ReduceKind::Max),
        last_(last),
        best_(core.registers().template take<T>(kTileSize)) {}

  void search(const SearchedSpan& span, const Open& result) {
    const Shape& shape = input_.tensor().type().shape;
    const Int from_end = std::ssize(shape) - axis_;
    first_ = span.begin;
    if (from_end == 1) {
      across_columns(span, result);
    } else if (from_end == 2) {
      across_rows(span, result);
    } else {
      const Int matrices = prod(Ints(shape.begin() + axis_ + 1, shape.end() - 2));
      across_matrices(span, result, shape[axis_], matrices * input_.geometry().matrix_tile_rows);
    }
  }

  /// Puts the rank of each value that `search` has found above its index.
  void make_keys(const Open& result) const {
    for (int row = 0; row < result.extent.rows && core_.has_data(); ++row) {
      for (int column = 0; column < result.extent.columns; ++column) {
        const int place = tile_offset(row, column);
        const Int rank = merit(best_[place]);
        result.values[place] |= (last_ ? rank : ~rank) << 32;
      }
    }
  }

 private:
  static constexpr Int kTilesAhead = 8;

  void across_columns(const SearchedSpan& span, const Open& result) {
    for (Int tile = span.begin / kTileSide; tile < tiles_for(span.end); ++tile) {
      hint_tile(core_, input_.tensor(), {span.tile.row, tile + kTilesAhead});
      const T* values = read({span.tile.row, tile});
      const Extent extent = input_.geometry().extent({span.tile.row, tile});

      for (int row = 0; row < extent.rows && core_.has_data(); ++row) {
        const int place = tile_offset(row, 0);
        if (tile * kTileSide > first_ && are_all_beaten(values + place, best_[place])) {
          continue;
        }
        for (int column = 0; column < extent.columns; ++column) {
          offer(values[tile_offset(row, column)], tile * kTileSide + column, place, result);
        }
      }
    }
  }

  /// Whether a row of a tile, padding and all, holds no rival. In a long axis, few do.
  bool are_all_beaten(const T* row, T best) const {
    Simd<T> rivals(0);
    for (int column = 0; column < kTileSide; column += Simd<T>::kLanes) {
      const auto some = Simd<T>::load(row + tile_offset(0, column));
      rivals = rivals + Simd<T>(!(largest_ ? some < Simd<T>(best) : some > Simd<T>(best)));
    }
    return across_lanes(rivals, at_least<T>) == 0;
  }

  const T* read(TileIndex tile) {
    core_.count_vector_passes(1);
    return input_.read_into(0, tile);
  }

  /// Compares the rows of a matrix. The result has one tile row for each matrix.
  void across_rows(const SearchedSpan& span, const Open& result) {
    const Int tiles = input_.geometry().matrix_tile_rows;
    for (Int tile = span.begin / kTileSide; tile < tiles_for(span.end); ++tile) {
      for_each_value({span.tile.row * tiles + tile, span.tile.column},
                     [&](T value, int row, int column) {
                       offer(value, tile * kTileSide + row, tile_offset(0, column), result);
                     });
    }
  }

  /// Compares tiles that lie `stride` tile rows apart, of which there are `size` in all.
  void across_matrices(const SearchedSpan& span, const Open& result, Int size, Int stride) {
    const Int first = span.tile.row / stride * size * stride + span.tile.row % stride;
    for (Int i = span.begin; i < span.end; ++i) {
      for_each_value({first + i * stride, span.tile.column}, [&](T value, int row, int column) {
        offer(value, i, tile_offset(row, column), result);
      });
    }
  }

  /// A signed number of 32 bits, which is larger for the better value.
  Int merit(T value) const {
    constexpr Int kHalf = Int{1} << 31;
    Int order = 0;
    if constexpr (std::is_floating_point_v<T>) {
      const Int size = std::bit_cast<std::int32_t>(static_cast<float>(std::abs(value)));
      order = value < 0 ? -size : size;
    } else {
      order = static_cast<Int>(value) - (is_signed(input_.tensor().type().element) ? 0 : kHalf);
    }
    return value != value ? kHalf - 1 : largest_ ? order : ~order;
  }

  template <class Use>
  void for_each_value(TileIndex tile, Use use) {
    const T* values = read(tile);
    const Extent extent = input_.geometry().extent(tile);
    for (int row = 0; row < extent.rows && core_.has_data(); ++row) {
      for (int column = 0; column < extent.columns; ++column) {
        use(values[tile_offset(row, column)], row, column);
      }
    }
  }

  bool beats(T a, T b) const { return (largest_ ? a > b : a < b) || (a != a && b == b); }

  /// Keeps a value if it is the best so far at its place. Values must come in the order of their
  /// indices.
  void offer(T value, Int index, int place, const Open& result) {
    if (index == first_ || (last_ ? !beats(best_[place], value) : beats(value, best_[place]))) {
      best_[place] = value;
      result.values[place] = index;
    }
  }

  Core& core_;
  TileReader<T> input_;
  Int axis_;
  bool largest_;
  bool last_;
  T* best_;
  Int first_ = 0;
};

/// The result's tile rows come in equal groups, one for each `length` positions of the axis.
void search_spans(OpRun& run, const Tensor& input, ReduceKind kind, Int axis, bool last, Int length,
                  bool gives_keys) {
  const Int size = input.shape()[axis];
  with_compute_type(input.element(), [&]<class T>() {
    run.on_cores([&](Core& core) {
      ArgReducer<T> reducer(core, kind, axis, last);
      TileWriter<Int> writer(core);
      const Int rows = writer.geometry().tile_rows / ceil_div(size, length);

      writer.write_block([&](const auto& open) {
        const Int begin = open.tile.row / rows * length;
        const TileIndex tile{open.tile.row % rows, open.tile.column};
        reducer.search({tile, begin, begin + std::min(length, size - begin)}, open);
        if (gives_keys) {
          reducer.make_keys(open);
        }
      });
    });
  });
}

}  // namespace

void execute::arg_reduce(OpRun& run, const Tensor& input, ReduceKind kind, Int axis, bool last,
                         const Tensor&) {
  search_spans(run, input, kind, axis, last, input.shape()[axis], false);
}

void execute::arg_keys(OpRun& run, const Tensor& input, ReduceKind kind, Int axis, bool last,
                       const std::optional<Int>& span, const Tensor&) {
  search_spans(run, input, kind, axis, last, span.value_or(input.shape()[axis]), true);
}

}  // namespace meshc
