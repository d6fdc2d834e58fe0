// Matrix products.
#include "device/processors.h"
#include "meshc/execute.h"
#include "ops/matmul/contraction.h"
#include "ops/matmul/host_prefetch.h"
#include "ops/matmul/left_zeros.h"
#include "ops/matmul/thin_product.h"

namespace meshc {
namespace {

/// Reads the left matrix in place. Cores whose blocks have the same rows get it by one multicast.
template <class T>
class LeftMatrix final : public LeftOperand<T> {
 public:
  LeftMatrix(Core& core, const ContractionPlan<T>& plan, const BatchMap& batches)
      : core_(core), plan_(plan), batches_(batches), reader_(core, 0) {}

  void load(const ContractionStep& step, const T** tiles) override {
    reader_.read_block(tiles_of(step), TileReader<T>::Walk::AlongRows,
                       &core_.assignment().same_rows, tiles);
  }

  const LiveTerms* live_terms(const ContractionStep& step, Int row,
                              const T* const* tiles) const override {
    if constexpr (kIsWide<T>) {
      const Block panel = tiles_of(step);
      return live_terms_of(core_, {panel.first_row + row, panel.first_column}, panel.columns,
                           tiles);
    } else {
      return nullptr;
    }
  }

  void announce(const ContractionStep& step, Lookahead& lookahead) const override {
    announce_panel(reader_.tensor(), tiles_of(step), lookahead);
  }

 private:
  Block tiles_of(const ContractionStep& step) const { return plan_.left_tiles(step, batches_); }

  Core& core_;
  const ContractionPlan<T>& plan_;
  const BatchMap& batches_;
  TileReader<T> reader_;
};

}  // namespace

void execute::matmul(OpRun& run, const Tensor& a, const Tensor& b,
                     const std::optional<Tensor>& bias, const std::vector<Tensor>&,
                     const Chain& epilogue, MathFidelity fidelity, const Tensor& result) {
  const BatchMap batches(a.shape(), result.shape());
  with_compute_type(working_type(epilogue, result), [&]<class T>() {
    ContractionPlan<T> plan(run, bias.has_value(), epilogue, fidelity);
    if (plan.has_method()) {
      plan.method = ProductMethod::for_matmul(run, fidelity);
    }
    if constexpr (kIsWide<T>) {
      if (plan.method.kernel == ProductMethod::kThin && can_view_whole_depth(run)) {
        ThreadPool& pool = run.device().processors().pool();
        const auto multiply = [&](Core& core) {
          expect_weights_after(core, pool);
          multiply_thin_block(core, plan, batches);
        };
        return run.on_cores(std::ref(multiply), order_for_reuse(a, b, result));
      }
    }
    run.on_cores(
        [&](Core& core) {
          LeftMatrix<T> left(core, plan, batches);
          Contraction<T>(core, plan, left).run();
        },
        order_for_reuse(a, b, result));
  });
}

}  // namespace meshc
