#include "kernels/formula.h"

#include <mutex>
#include <unordered_map>

#include "base/error.h"
#include "base/tables_lock.h"
#include "meshc/formulas.h"

namespace meshc {
namespace {

using Registry = std::unordered_map<std::string_view, Formula>;

Registry& registry() {
  static Registry instance;
  return instance;
}

const Registry& with_built_ins() {
  static std::once_flag built_in;
  std::call_once(built_in, register_formulas);
  return registry();
}

}  // namespace

void register_formula(const Formula& formula) {
  const auto lock = lock_tables();
  registry()[formula.name] = formula;
}

Formula find_formula(std::string_view name) {
  const Registry& known = with_built_ins();
  const auto lock = lock_tables();
  const auto found = known.find(name);
  if (found == known.end()) {
    fail("there is no element-wise op '", name, "'; if it is a custom op, pass its --spec");
  }
  return found->second;
}

bool has_formula(std::string_view name) {
  const Registry& known = with_built_ins();
  const auto lock = lock_tables();
  return known.contains(name);
}

}  // namespace meshc
