"""NumPy's `matmul` and `einsum`."""

import re
from collections import Counter

from meshc.frontends.common import functions as fn
from meshc.frontends.common.contractions import Term, contract
from meshc.frontends.common.tensor import Tensor


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """As `numpy.matmul`, where a vector counts as a row on the left and a column on the right."""
    if a.rank == 1:
        return matmul(a.unsqueeze(0), b).squeeze(-1 if b.rank == 1 else -2)
    if b.rank == 1:
        return (a @ b.unsqueeze(1)).squeeze(-1)
    return a @ b


def einsum(equation: str, tensors: list[Tensor]) -> Tensor:
    terms, output = _parse(equation.replace(" ", ""), tensors)
    terms = _broadcast([_diagonals(term) for term in terms])

    # Beyond a single product there are partial results, which 16 bits might not hold.
    uses = Counter(output + "".join(term.labels for term in terms))
    if len(terms) > 2 or 1 in uses.values():
        terms = [Term(fn.widened(term.tensor), term.labels) for term in terms]

    result, *rest = terms
    while rest:
        term, *rest = rest
        result = contract(result, term, output + "".join(later.labels for later in rest))
    return result.keeping(output).arranged(output).astype(tensors[0].dtype)


def _parse(equation: str, tensors: list[Tensor]) -> tuple[list[Term], str]:
    """Spells out each ellipsis in labels of its own, and the output if it is implicit."""
    subscripts = r"[A-Za-z]*(\.\.\.)?[A-Za-z]*"
    left, arrow, output = equation.partition("->")
    written = left.split(",")
    if len(written) != len(tensors) or not all(
        re.fullmatch(subscripts, labels) for labels in [*written, output]
    ):
        raise ValueError(f"'{equation}' is not an equation for {len(tensors)} inputs")

    def ellipsis(rank: int) -> str:
        return "".join(chr(0x100 + i) for i in range(rank, 0, -1))

    terms, widest = [], 0
    for labels, tensor in zip(written, tensors, strict=True):
        hidden = tensor.rank - len(labels.replace("...", ""))
        if hidden < 0 or (hidden and "..." not in labels):
            raise ValueError(f"'{labels}' does not label {tensor.rank} dimensions")
        terms.append(Term(tensor, labels.replace("...", ellipsis(hidden))))
        widest = max(widest, hidden)

    if not arrow:
        counts = Counter(filter(str.isalpha, left))
        output = "..." + "".join(sorted(label for label in counts if counts[label] == 1))
    return terms, output.replace("...", ellipsis(widest))


def _diagonals(term: Term) -> Term:
    """Takes the diagonal wherever a label is repeated."""
    for label in dict.fromkeys(term.labels):
        while term.labels.count(label) > 1:
            first, last, size = (
                term.labels.index(label),
                term.labels.rindex(label),
                term.size(label),
            )
            if term.tensor.shape[last] != size:
                raise ValueError(f"the dimensions labelled '{label}' differ in size")

            others = [axis for axis in range(term.tensor.rank) if axis not in (first, last)]
            square = term.tensor.transpose(*others, first, last).flatten(len(others))
            labels = "".join(term.labels[axis] for axis in others) + label
            term = Term(square.slice(-1, 0, None, size + 1), labels)
    return term


def _broadcast(terms: list[Term]) -> list[Term]:
    """Drops each dimension of size 1 whose label has another size elsewhere."""
    sizes: dict[str, int] = {}
    for term in terms:
        for label, size in zip(term.labels, term.tensor.shape, strict=True):
            if size != 1 and sizes.setdefault(label, size) != size:
                raise ValueError(f"the dimensions labelled '{label}' differ in size")

    return [
        term.keeping("".join(x for x in term.labels if term.size(x) == sizes.get(x, 1)))
        for term in terms
    ]
