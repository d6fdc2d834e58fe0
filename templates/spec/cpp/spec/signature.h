// Checks an op's operands against each other.

#pragma once

#include "spec/expressions.h"

namespace spec {

/// Bit i stands for the element type with number i.
struct ElementSet {
  constexpr ElementSet(std::initializer_list<ElementType> elements) {
    for (const ElementType element : elements) {
      bits |= 1U << static_cast<unsigned>(element);
    }
  }

  constexpr ElementSet(ElementSet left, ElementSet right) : bits(left.bits | right.bits) {}

  constexpr bool has(ElementType element) const {
    return (bits >> static_cast<unsigned>(element) & 1U) != 0;
  }

  std::uint32_t bits = 0;
};

inline constexpr ElementSet kIntegers = {ElementType::I8,  ElementType::I16, ElementType::I32,
                                         ElementType::I64, ElementType::U8,  ElementType::U16,
                                         ElementType::U32, ElementType::U64};
inline constexpr ElementSet kFloats = {ElementType::F16, ElementType::BF16, ElementType::F32,
                                       ElementType::F64};
inline constexpr ElementSet kNumbers(kIntegers, kFloats);

inline std::string to_string(ElementSet set) {
  std::vector<ElementType> elements;
  for (const Int number : range(static_cast<Int>(ElementType::F64) + 1)) {
    elements.push_back(static_cast<ElementType>(number));
  }
  return to_string(filter(elements, [&](ElementType element) { return set.has(element); }));
}

/// Remembers which operand gave each type variable and factor its value. It refers to the names
/// and shapes that it is given, so they must outlive it.
class Signature {
 public:
  using Factors = std::initializer_list<std::string_view>;

  void allow_elements(std::string_view name, ElementType element, ElementSet allowed) const {
    if (!allowed.has(element)) {
      throw failure("{} holds {}, but must hold one of {}", name, element, allowed);
    }
  }

  void bind_element(std::string_view name, ElementType element, std::string_view variable) {
    const BoundElement first = elements_.first({variable, name, element});
    if (element != first.element) {
      throw failure("{} holds {}, but {} holds {}", name, element, first.operand, first.element);
    }
  }

  void require_rank(std::string_view name, const Shape& shape, Int rank) const {
    if (len(shape) != rank) {
      throw failure("{} has shape {}, but must have rank {}", name, shape, rank);
    }
  }

  void bind_shape(std::string_view name, const Shape& shape, Factors factors) {
    const bool has_batch = factors.size() > 0 && *factors.begin() == "...";
    const Int leading = len(shape) - static_cast<Int>(factors.size() - has_batch);

    if (leading < 0 || (leading > 0 && !has_batch)) {
      throw mismatch(name, shape, factors);
    }

    const std::string_view* factor = factors.begin() + has_batch;
    for (auto size = shape.begin() + leading; size != shape.end(); ++size, ++factor) {
      if (factor->front() > '9') {
        bind_size({*factor, name, &shape, *size});
      } else if (*factor != std::to_string(*size)) {
        throw mismatch(name, shape, factors);
      }
    }

    if (leading > 0) {
      broadcast(name, slice(shape, 0, leading));
    }
  }

  /// What the `...` of all operands broadcast to.
  const Shape& batch() const { return batch_; }

 private:
  static constexpr std::size_t kUsualBindings = 4;

  struct BoundElement {
    std::string_view variable;
    std::string_view operand;
    ElementType element;
  };

  struct BoundSize {
    std::string_view variable;
    std::string_view operand;
    const Shape* shape;
    Int size;
  };

  /// Few ops have more bindings than there is room for in place.
  template <class Binding>
  class Bindings {
   public:
    /// The first binding of a variable, which may be this one.
    Binding first(const Binding& binding) {
      for (std::size_t i = 0; i < count_; ++i) {
        const Binding& earlier = i < kUsualBindings ? usual_[i] : more_[i - kUsualBindings];
        if (earlier.variable == binding.variable) {
          return earlier;
        }
      }
      (count_ < kUsualBindings ? usual_[count_] : more_.emplace_back()) = binding;
      ++count_;
      return binding;
    }

   private:
    Binding usual_[kUsualBindings] = {};
    std::vector<Binding> more_;
    std::size_t count_ = 0;
  };

  static Error mismatch(std::string_view name, const Shape& shape, Factors factors) {
    return failure("{} has shape {}, which does not match {}", name, shape, std::vector(factors));
  }

  void bind_size(const BoundSize& here) {
    const BoundSize first = sizes_.first(here);
    if (here.size != first.size) {
      throw failure("{} is {} in {} of shape {}, but {} in {} of shape {}", here.variable,
                    here.size, here.operand, *here.shape, first.size, first.operand, *first.shape);
    }
  }

  void broadcast(std::string_view name, const Shape& sizes) {
    Shape merged = sizes.size() > batch_.size() ? sizes : batch_;

    for (Int i = 1; i <= std::min(len(sizes), len(batch_)); ++i) {
      const Int size = at(sizes, -i);
      const Int other = at(batch_, -i);

      if (size != other && size != 1 && other != 1) {
        throw failure("the dimensions {} of {} do not broadcast with {}", sizes, name, batch_);
      }
      *(merged.end() - i) = size == 1 ? other : size;
    }
    batch_ = std::move(merged);
  }

  Bindings<BoundElement> elements_;
  Bindings<BoundSize> sizes_;
  Shape batch_;
};

inline const Shape& checked_shape(const Shape& shape) {
  if (any(shape, [](Int size) { return size < 0; })) {
    throw failure("a tensor cannot have the shape {}, because a size is negative", shape);
  }
  return shape;
}

template <class TensorType>
void expect_type(std::string_view name, const TensorType& given, const TensorType& inferred) {
  if (given.shape != inferred.shape) {
    throw failure("{} has shape {}, but the op gives {}", name, given.shape, inferred.shape);
  }
  if (given.element != inferred.element) {
    throw failure("{} holds {}, but the op gives {}", name, given.element, inferred.element);
  }
}

}  // namespace spec
