// The flags of a model's executable.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "device/device.h"

namespace meshc {

struct Flags {
  std::string entry;
  std::string inputs;
  std::string outputs;
  std::string stats;
  std::string trace;
  std::vector<std::vector<std::int32_t>> prompts;
  int max_new_tokens = 128;
  int repeat = 1;
  int timeout_s = 60;
  RunOptions run;
  bool help = false;
};

extern const std::string_view kFlagsHelp;
extern const std::string_view kGenerationHelp;

/// Takes `--flag VALUE` and `--flag=VALUE` alike.
Flags parse_flags(std::span<char* const> arguments);

}  // namespace meshc
