// The product that picks its weights by index. Each core has some columns of the result, and goes
// through the chosen experts one by one. codegen/meshc/cost/experts.py follows its transfers.
#include <algorithm>

#include "device/tile_writer.h"
#include "device/transfers/row_access.h"
#include "meshc/execute.h"
#include "ops/experts/expert_product.h"

namespace meshc {
namespace {

template <class T>
class ExpertCore {
 public:
  ExpertCore(Core& core, const ExpertPlan& plan)
      : core_(core),
        plan_(plan),
        routing_(core, plan.routing),
        product_(core, plan),
        has_terms_(core.operand(1).tensor->geometry().rows > 0) {}

  /// Gives each choice its own row. Cores above one another take turns at the chosen experts, and
  /// send each row to its place.
  void scatter() {
    RowAccess<T> result(core_, core_.result(0));
    const Int place = core_.block().first_row / plan_.schedule.block_rows;

    for_each_step([&](Int first_row, const Block& columns) {
      const Int first_choice = first_row * plan_.routing.top_k;
      const auto send = [&](Choices choices, bool is_zero) {
        for (Int at = 0; at < std::ssize(choices); ++at) {
          for_each_face(columns, [&](Int column, int count) {
            result.write(first_choice + choices[at], columns.first_column * kTileSide + column,
                         count, is_zero ? kZeros<T> : product_.sums(at, column));
          });
        }
      };

      for (Int expert = 0, turn = 0; expert < plan_.routing.held; ++expert) {
        const Choices choices = routing_.of(expert);
        if (!choices.empty() && turn++ % plan_.down == place) {
          for_each_batch(choices, [&](Choices batch, bool) {
            product_.run(expert, columns, first_choice, batch, nullptr);
            send(batch, !has_terms_);
          });
        }
      }

      const Choices absent = routing_.of(plan_.routing.held);
      const Int start = std::ssize(absent) * place / plan_.down;
      send(absent.subspan(start, std::ssize(absent) * (place + 1) / plan_.down - start), true);
    });
  }

  /// Adds up each row's weighted products. A core keeps the totals of its own rows, and those above
  /// one another get the weights by one multicast.
  void mix() {
    const Block& block = core_.block();
    const Int top_k = plan_.routing.top_k;
    const Int total_tiles = plan_.sum_rows * plan_.schedule.step_columns;
    T* totals = core_.template scratch<T>(total_tiles * kTileSize);
    TileWriter<T> writer(core_);

    for_each_step([&](Int first_row, Block tiles) {
      const Int end_row =
          std::min(block.end_row(), tiles_for(first_row + plan_.routing.chunk_rows));
      tiles.first_row = std::max(block.first_row, first_row / kTileSide);
      tiles.rows = end_row - tiles.first_row;
      const Int top = tiles.first_row * kTileSide - first_row;
      const auto total = [&](Int row, Int column) {
        const Int tile = row / kTileSide * tiles.columns + column / kTileSide;
        return totals + tile * kTileSize + tile_offset(row % kTileSide, column % kTileSide);
      };
      const auto add = [&](Choices choices) {
        core_.count_vector_passes(2 * tiles_for(std::ssize(choices)) * tiles.columns);
        for (Int at = 0; at < std::ssize(choices) && core_.has_data(); ++at) {
          const T share = routing_.share(choices[at]);
          for_each_face(tiles, [&](Int column, int count) {
            const T* sums = product_.sums(at, column);
            T* sum = total(choices[at] / top_k - top, column);
            std::transform(sums, sums + count, sum, sum, [&](T a, T b) { return share * a + b; });
          });
        }
      };

      if (core_.has_data()) {
        std::fill_n(totals, total_tiles * kTileSize, T(0));
      }
      for (Int expert = 0; expert < plan_.routing.held && has_terms_; ++expert) {
        if (const Choices all = routing_.of(expert); !all.empty()) {
          const auto first = std::ranges::lower_bound(all, top * top_k);
          const auto end =
              std::lower_bound(first, all.end(), (top + tiles.rows * kTileSide) * top_k);
          for_each_batch({first, end}, [&](Choices batch, bool is_first) {
            product_.run(expert, tiles, first_row * top_k, batch,
                         is_first ? &core_.assignment().same_columns : nullptr);
            add(batch);
          });
        }
      }

      tiles.for_each_tile([&](TileIndex tile) {
        const auto open = writer.open(tile);
        if (core_.has_data()) {
          const Int column = (tile.column - tiles.first_column) * kTileSide;
          std::copy_n(total((tile.row - tiles.first_row) * kTileSide, column), kTileSize,
                      open.values);
        }
        writer.close(open);
      });
    });
  }

 private:
  /// Calls `visit(first_row, columns)` for each chunk of rows and each step of the block's columns.
  /// A narrower block makes empty steps, since it still takes its turns at gathering rows.
  template <class Visit>
  void for_each_step(Visit visit) {
    const Block& block = core_.block();
    const Int step = plan_.schedule.step_columns;
    const Int widest =
        std::min(plan_.schedule.block_columns, core_.result(0).tensor->geometry().tile_columns);

    for (Int row = 0; row < plan_.routing.rows; row += plan_.routing.chunk_rows) {
      routing_.load(row);
      for (Int done = 0; done < widest; done += step) {
        visit(row,
              {0, block.first_column + done, 0, std::clamp<Int>(block.columns - done, 0, step)});
      }
    }
  }

  /// Cuts choices into as many as the sums can hold. That is all of them, unless a row chose the
  /// same expert twice.
  template <class Visit>
  void for_each_batch(Choices choices, Visit visit) const {
    const std::size_t most = plan_.sum_rows * kTileSide;
    for (std::size_t done = 0; done == 0 || done < choices.size(); done += most) {
      visit(choices.subspan(done, std::min(most, choices.size() - done)), done == 0);
    }
  }

  /// Calls `visit(column, count)` for each face across some tiles, counting from the first.
  template <class Visit>
  void for_each_face(const Block& tiles, Visit visit) const {
    const Int rest = core_.result(0).tensor->geometry().columns - tiles.first_column * kTileSide;
    const Int width = std::min(rest, tiles.columns * kTileSide);
    for (Int column = 0; column < width; column += kFaceSide) {
      visit(column, static_cast<int>(std::min<Int>(kFaceSide, width - column)));
    }
  }

  Core& core_;
  const ExpertPlan& plan_;
  RoutingTable<T> routing_;
  ExpertProduct<T> product_;
  bool has_terms_;
};

/// The rectangle round all cores that have a block. The first of them asks.
CoreGroup all_cores(const Chip& chip, const Schedule& schedule, const Geometry& result) {
  const std::vector<Assignment> all = partition(chip, schedule, result, HostOrder::AlongRows);
  if (all.empty()) {
    return {};
  }
  const auto width = static_cast<int>(chip.grid.columns);
  const auto [top, bottom] = std::ranges::minmax(all, {}, &Assignment::core);
  const auto [left, right] =
      std::ranges::minmax(all, {}, [&](const Assignment& each) { return each.core % width; });
  return {all[0].core, top.core / width * width + left.core % width,
          bottom.core / width * width + right.core % width};
}

template <class T>
void run_on_cores(OpRun& run, const ExpertPlan& plan) {
  run.on_cores([&](Core& core) {
    ExpertCore<T> own(core, plan);
    plan.routing.shares ? own.mix() : own.scatter();
  });
}

}  // namespace

void execute::expert_matmul(OpRun& run, const Tensor& a, const Tensor& b, const Tensor& indices,
                            const std::optional<Tensor>& shares, const std::optional<Tensor>& first,
                            const std::optional<Int>& experts, MathFidelity fidelity,
                            const Tensor& result) {
  const Schedule& schedule = run.schedule();
  const Chip& chip = run.device().chip();
  if (std::max({schedule.step_rows, schedule.step_columns, schedule.step_depth}) >
      chip.l1_bytes / kTileSize) {
    fail("the schedule's steps have more tiles than L1 can hold; use smaller steps");
  }

  const Geometry& tiles = result.storage().geometry();
  const Int down = ceil_div(tiles.tile_rows, schedule.block_rows);
  const Int across = ceil_div(tiles.tile_columns, schedule.block_columns);
  const Int rows = indices.shape()[0];
  const Int top_k = indices.shape()[1];
  const Int chunk_rows = std::min(rows, schedule.step_rows * kTileSide);
  const bool is_f64 = result.element() == ElementType::F64;

  const ExpertPlan plan{
      .schedule = schedule,
      .routing = {.rows = rows,
                  .top_k = top_k,
                  .experts = experts.value_or(b.shape()[0]),
                  .held = b.shape()[0],
                  .shares = shares ? std::optional<std::size_t>(3) : std::nullopt,
                  .first = first ? std::optional(run.operands().size() - 1) : std::nullopt,
                  .chunk_rows = chunk_rows,
                  .everyone = all_cores(chip, schedule, tiles)},
      .fidelity = is_f64 ? MathFidelity::Exact : fidelity,
      .unit = MatrixUnit::of(run),
      .choices_per_row = a.shape()[0] == rows ? top_k : 1,
      .sum_rows =
          std::min(tiles_for(chunk_rows), shares ? schedule.block_rows : schedule.step_rows),
      .down = down,
      .across = across};

  run.has_routing();
  is_f64 ? run_on_cores<double>(run, plan) : run_on_cores<float>(run, plan);
}

}  // namespace meshc
