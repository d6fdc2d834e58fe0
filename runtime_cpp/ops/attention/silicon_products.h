// Attention's two products under silicon arithmetic. Each starts from an empty accumulator, and the
// vector unit then scales it and adds what came before.
#pragma once

#include "kernels/silicon/product.h"
#include "ops/attention/attention_units.h"

namespace meshc {

void multiply_keys_as_silicon(silicon::Multiplier multiplier, const PanelProduct& product,
                              float scale);
void multiply_values_as_silicon(silicon::Multiplier multiplier, const PanelProduct& product);

}  // namespace meshc
