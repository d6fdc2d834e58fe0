// Greedy generation with a program that was compiled from a checkpoint.
#pragma once

#include <cstdint>
#include <vector>

#include "program/session.h"

namespace meshc {

using Tokens = std::vector<std::int32_t>;

/// Continues one prompt for each user, until a stop token, `max_new_tokens` or the end of the
/// context. Gives each user's new tokens, with the stop token.
std::vector<Tokens> generate(Session& session, const std::vector<Tokens>& prompts,
                             Int max_new_tokens);

}  // namespace meshc
