#include "program/generation.h"

#include <algorithm>
#include <cstring>

#include "program/ports.h"

namespace meshc {
namespace {

constexpr std::int32_t kIdle = -1;

Int input_size(const Program& program, std::string_view function) {
  return prod(find_function(program, function).inputs.at(0).shape);
}

HostArray array_of(const Tokens& values) {
  HostArray array = HostArray::allocate({std::ssize(values)}, ElementType::I32);
  std::memcpy(array.data(), values.data(), array.size_bytes());
  return array;
}

HostArray array_of(Int value) {
  return array_of(Tokens{static_cast<std::int32_t>(value)});
}

Tokens next_tokens(const NamedArrays& outputs) {
  const HostArray& array = outputs.at("next_tokens");
  Tokens tokens(array.size());
  std::memcpy(tokens.data(), array.data(), array.size_bytes());
  return tokens;
}

void check_prompts(const Program& program, const std::vector<Tokens>& prompts) {
  if (!program.decoder) {
    fail(program.name, " is not a decoder's C++ program, so it cannot generate tokens");
  }
  if (const Int batch = input_size(program, "decode"); std::ssize(prompts) > batch) {
    fail("there are ", prompts.size(), " prompts for a batch of ", batch,
         "; give fewer, or compile with a larger --batch");
  }

  const DecoderSetup& setup = *program.decoder;
  for (const Tokens& prompt : prompts) {
    if (prompt.empty() || std::ssize(prompt) > setup.context) {
      fail("a prompt has ", prompt.size(), " tokens, but the context holds from 1 to ",
           setup.context, "; change the prompt, or compile with a larger --context");
    }
    for (const std::int32_t token : prompt) {
      if (token < 0 || token >= setup.vocabulary) {
        fail("there is no token ", token, "; the vocabulary has ids from 0 to ",
             setup.vocabulary - 1);
      }
    }
  }
}

/// Starts a user afresh on a sequence, a chunk at a time, and gives the token that follows.
std::int32_t prefill(Session& session, Int user, const Tokens& sequence) {
  const Int chunk = input_size(session.program(), "prefill"), length = std::ssize(sequence);
  Tokens next;
  for (Int start = 0; start < length; start += chunk) {
    Tokens piece(chunk);
    std::copy_n(sequence.begin() + start, std::min(chunk, length - start), piece.begin());
    next = next_tokens(session.run("prefill", {{"tokens", array_of(piece)},
                                               {"user", array_of(user)},
                                               {"start", array_of(start)},
                                               {"length", array_of(length)}}));
  }
  return next.at(0);
}

}  // namespace

std::vector<Tokens> generate(Session& session, const std::vector<Tokens>& prompts,
                             Int max_new_tokens) {
  check_prompts(session.program(), prompts);
  const DecoderSetup& setup = *session.program().decoder;

  std::vector<Tokens> sequences = prompts, answers(prompts.size());
  Tokens fed(input_size(session.program(), "decode"), kIdle), next = fed;
  for (Int step = 0; step < max_new_tokens; ++step) {
    for (Int user = 0; user < std::ssize(prompts); ++user) {
      if (step > 0 && fed[user] == kIdle) {
        continue;
      }
      Tokens& sequence = sequences[user];
      if (step == 0 || std::ssize(sequence) == setup.refills_at) {
        next[user] = prefill(session, user, sequence);
      }

      const bool ends = std::ranges::count(setup.stop_tokens, next[user]) > 0 ||
                        std::ssize(sequence) == setup.context || step + 1 == max_new_tokens;
      sequence.push_back(next[user]);
      answers[user].push_back(next[user]);
      fed[user] = ends ? kIdle : next[user];
    }

    if (std::ranges::count(fed, kIdle) == std::ssize(fed)) {
      break;
    }
    next = next_tokens(session.run("decode", {{"tokens", array_of(fed)}}));
  }
  return answers;
}

}  // namespace meshc
