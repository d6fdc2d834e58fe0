#include "ops/launch.h"

#include <utility>

namespace meshc {

Launch::Launch(const char* node) : node(node) {}

Launch::Launch(std::string_view node) : node(node) {}

Launch::Launch(std::string_view node, const Placement& result) : node(node), results{result} {}

Launch::Launch(std::string_view node, const Placement& result, const Schedule& schedule)
    : node(node), results{result}, schedule(schedule) {}

Launch::Launch(std::string_view node, std::vector<Placement> results,
               std::optional<Schedule> schedule)
    : node(node), results(std::move(results)), schedule(std::move(schedule)) {}

Launch::Launch(const Launch&) = default;
Launch::Launch(Launch&&) noexcept = default;
Launch& Launch::operator=(const Launch&) = default;
Launch& Launch::operator=(Launch&&) noexcept = default;
Launch::~Launch() = default;

}  // namespace meshc
