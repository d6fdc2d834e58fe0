// weights.bin: images of the DRAM banks, and shards. docs/reference/emitted-program.md has the
// format.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "device/memory/weight_images.h"
#include "program/program.h"

namespace meshc {

/// Finds the images in a file's bytes, and refuses a file that is not this program's.
WeightImages parse_weights(std::string_view bytes, const Program& program);

/// The first values of the state that does not start as zeros, by name. They lie in the file's
/// bytes.
std::map<std::string, HostArray> parse_initial_state(std::string_view bytes,
                                                     const Program& program);

}  // namespace meshc
