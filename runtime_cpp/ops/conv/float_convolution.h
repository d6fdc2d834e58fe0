// One core's part of a convolution of floats whose products have one term.
//
// The core makes the transfers of the schedule's steps and counts their products, as a
// `Contraction` over `Patches` would. But the host holds on to what arrives until the last step
// along the depth, and is then free to multiply in the order that suits it.
#pragma once

#include "ops/conv/window_multiplier.h"

namespace meshc {

class FloatConvolution {
 public:
  FloatConvolution(Core& core, const ContractionPlan<float>& plan, const SlidingWindow& sliding,
                   const WindowMethod& method);

  void run();

 private:
  void receive_image(const ContractionStep& step);
  void receive_weights(const ContractionStep& step);
  void compute(const Block& block, const std::optional<ContractionStep>& next);
  void start_sums(const Block& block);
  void count_products(const Block& block);
  const FaceList& faces_after(const Block& block, const std::optional<ContractionStep>& next);
  void finish(const Block& block);

  Core& core_;
  const ContractionPlan<float>& plan_;
  const SlidingWindow& sliding_;
  const WindowMethod& method_;
  Groups groups_;
  WindowTables<float> image_;
  TileReader<float> weight_reader_;
  WindowMultiplier multiplier_;
  BiasAndEpilogue<float> bias_and_epilogue_;
  float* sums_;

  // What the latest step brought, which the next may find still there.
  Block image_step_;
  GroupRange image_groups_ = {};
  Block weight_step_;

  /// One step's weights, and those along the whole depth of its columns.
  const float** step_weights_;
  const float** weights_;
  KeptTiles<float> kept_weights_;

  FaceList upcoming_;
};

}  // namespace meshc
