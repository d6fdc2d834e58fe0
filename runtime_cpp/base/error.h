// The runtime's exceptions, and short ways to raise them.
#pragma once

#include <concepts>
#include <exception>
#include <string>
#include <string_view>

#include "spec/support.h"

namespace meshc {

using namespace spec;

/// A message made of text and integers.
template <class... Parts>
[[gnu::noinline]] std::string text(const Parts&... parts) {
  std::string message;
  const auto append = [&message]<class Part>(const Part& part) {
    if constexpr (std::integral<Part>) {
      message += std::to_string(part);
    } else {
      message += std::string_view(part);
    }
  };
  (append(parts), ...);
  return message;
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) {
  throw Error(text(parts...));
}

/// An error whose cause lies outside the program: in its inputs, its host or its caller. Any other
/// error during a run is a check of the compiler's work, and is reported as a fault in meshc.
class ExternalError : public Error {
 public:
  using Error::Error;
};

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail_external(const Parts&... parts) {
  throw ExternalError(text(parts...));
}

/// Raises an error again, led by the place where it happened. An ExternalError stays one.
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail_at(const std::exception& error,
                                                    const Parts&... place) {
  if (dynamic_cast<const ExternalError*>(&error) != nullptr) {
    fail_external(place..., ": ", error.what());
  }
  fail(place..., ": ", error.what());
}

}  // namespace meshc
