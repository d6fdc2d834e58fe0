// Softmax, the norms and scans: ops whose result depends on a whole row.
#include "kernels/vector/rows.h"

#include <cmath>
#include <concepts>
#include <optional>

#include "device/tile_writer.h"
#include "kernels/vector/combine.h"
#include "meshc/execute.h"
#include "ops/rows/row_stream.h"
#include "ops/streaming_writer.h"
#include "ops/tile_hints.h"

namespace meshc {
namespace {

/// Makes an `Op<T>` on each core, and calls it with each tile row and its number of real rows.
template <template <class> class Op, class... Arguments>
void on_rows(OpRun& run, const Arguments&... arguments) {
  run.require_whole_rows();
  with_compute_type(run.results()[0].element(), [&]<class T>() {
    if constexpr (requires { typename Op<T>; }) {
      run.on_cores([&](Core& core) {
        Op<T> op(core, arguments...);
        for (Int row = core.block().first_row; row < core.block().end_row(); ++row) {
          op(row, core.result(0).tensor->geometry().extent({row, 0}).rows);
        }
      });
    }
  });
}

/// Writes each tile of a row from the input's tile at the same place.
template <class T, class Writer, class Compute>
void map_row(RowStream<T>& input, Writer& writer, Int row, Compute compute) {
  for (Int column = 0; column < input.geometry().tile_columns; ++column) {
    const auto open = writer.open({row, column});
    compute(open);
    writer.close(open);
  }
}

template <std::floating_point T>
class Softmax {
 public:
  explicit Softmax(Core& core) : core_(core), input_(core), writer_(core) {
    if (columns() <= writer_.slots()) {
      kept_ = core.registers().template take<Open>(columns());
    }
    discarded_ = core.registers().template take<T>(kTileSize);
  }

  void operator()(Int row, int rows) {
    core_.count_function(core_.function_cycles().row_statistics);
    core_.count_function(core_.function_cycles().softmax, columns() * (kept_ != nullptr ? 1 : 2));

    RowTotals<T> largest(ReduceKind::Max);
    input_.pass(row, [&](const T* values, Extent extent) { largest.add(values, extent); });
    const PerRow<T> peaks = largest.finish(rows);

    // The exponentials wait in the result's buffer if it holds a row, and are computed twice if
    // not.
    RowTotals<T> sums(ReduceKind::Sum);
    const auto exponentiate = [&](Int column, T* terms) {
      input_.with_tile({row, column}, [&](const T* values, Extent extent) {
        sums.add_exponentials(values, extent, peaks, terms);
      });
    };
    for (Int column = 0; column < columns(); ++column) {
      if (kept_ != nullptr) {
        kept_[column] = writer_.open({row, column}, column);
      }
      exponentiate(column, kept_ != nullptr ? kept_[column].values : discarded_);
    }

    PerRow<T> factors = sums.finish(rows);
    for (int r = 0; r < rows; ++r) {
      factors[r] = 1 / factors[r];
    }

    for (Int column = 0; column < columns(); ++column) {
      const Open open = kept_ != nullptr ? kept_[column] : writer_.open({row, column});
      if (kept_ == nullptr) {
        exponentiate(column, open.values);
      }
      core_.count_vector_passes(1);
      if (core_.has_data()) {
        scale_rows<T>(open.values, rows, {kNoShift, factors}, open.values);
      }
      writer_.close(open);
    }
  }

 private:
  using Open = typename TileWriter<T>::Open;
  static constexpr PerRow<T> kNoShift = {};

  Int columns() const { return input_.geometry().tile_columns; }

  Core& core_;
  RowStream<T> input_;
  TileWriter<T> writer_;
  Open* kept_ = nullptr;
  T* discarded_;
};

struct NormOptions {
  bool centres;
  bool has_scale;
  bool has_bias;
  double epsilon;
  bool streams;
};

template <std::floating_point T>
class Norm {
 public:
  Norm(Core& core, const NormOptions& options)
      : core_(core), options_(options), input_(core), writer_(core, options.streams) {
    if (options.has_scale) {
      hint_vector(core, scale_.emplace(core, 1).tensor());
    }
    if (options.has_bias) {
      hint_vector(core, bias_.emplace(core, options.has_scale ? 2 : 1).tensor());
    }
  }

  void operator()(Int row, int rows) {
    const auto length = static_cast<T>(input_.geometry().columns);
    core_.count_function(core_.function_cycles().row_statistics);

    // Two passes, because the mean of squares less the squared mean cancels badly.
    PerRow<T> means = {};
    if (options_.centres) {
      RowTotals<T> sums(ReduceKind::Sum);
      pass(row, true, [&](const T* values, Extent extent) { sums.add(values, extent); });
      means = sums.finish(rows);
      divide(means.data(), kTileSide, input_.geometry().columns);
    }

    RowTotals<T> squares(ReduceKind::Sum);
    pass(row, !options_.centres,
         [&](const T* values, Extent extent) { squares.add_squares(values, extent, means); });
    PerRow<T> factors = squares.finish(rows);
    for (T& factor : factors) {
      factor = 1 / std::sqrt(factor / length + static_cast<T>(options_.epsilon));
    }

    // Every core needs the same scale and bias, so they are multicast.
    const CoreGroup* all = &core_.assignment().same_columns;
    map_row(input_, writer_, row, [&](const auto& open) {
      const TileIndex above{0, open.tile.column};
      const RowScaling<T> scaling{means, factors, scale_ ? scale_->read(above, all) : nullptr,
                                  bias_ ? bias_->read(above, all) : nullptr};
      input_.with_tile(open.tile, [&](const T* values, Extent) {
        scale_rows(values, rows, scaling, open.values);
      });
    });
  }

 private:
  /// The host spends most of a norm waiting for memory, so the first pass fetches ahead.
  template <class Use>
  void pass(Int row, bool is_first, Use use) {
    for (Int column = 0; column < input_.geometry().tile_columns; ++column) {
      if (is_first) {
        hint_tile(core_, *core_.operand(0).tensor, {row, column + 1});
      }
      input_.with_tile({row, column}, use);
    }
  }

  Core& core_;
  NormOptions options_;
  RowStream<T> input_;
  StreamingWriter<T> writer_;
  std::optional<TileReader<T>> scale_;
  std::optional<TileReader<T>> bias_;
};

template <class T>
class Scan {
 public:
  Scan(Core& core, ReduceKind kind) : kind_(kind), input_(core), writer_(core) {}

  void operator()(Int row, int) {
    PerRow<T> running;
    running.fill(identity<T>(kind_));
    map_row(input_, writer_, row, [&](const auto& open) {
      input_.with_tile(open.tile, [&](const T* values, Extent extent) {
        scan_rows(kind_, values, extent, running, open.values);
      });
    });
  }

 private:
  ReduceKind kind_;
  RowStream<T> input_;
  TileWriter<T> writer_;
};

}  // namespace

void execute::softmax(OpRun& run, const Tensor&, const Tensor&) {
  on_rows<Softmax>(run);
}

void execute::layer_norm(OpRun& run, const Tensor&, const std::optional<Tensor>& scale,
                         const std::optional<Tensor>& bias, double epsilon, const Tensor&) {
  on_rows<Norm>(
      run, NormOptions{true, scale.has_value(), bias.has_value(), epsilon, pays_to_stream(run)});
}

void execute::rms_norm(OpRun& run, const Tensor&, const std::optional<Tensor>& scale,
                       const std::optional<Tensor>& bias, double epsilon, const Tensor&) {
  on_rows<Norm>(
      run, NormOptions{false, scale.has_value(), bias.has_value(), epsilon, pays_to_stream(run)});
}

void execute::scan(OpRun& run, const Tensor&, ReduceKind kind, const Tensor&) {
  on_rows<Scan>(run, kind);
}

}  // namespace meshc
