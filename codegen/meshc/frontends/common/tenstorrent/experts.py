"""A mixture of experts that lie on several chips, as one chip's ops.

Every token reaches every chip of its group, and meets all experts there. So the values are those
of Tenstorrent's sparse ops, but the work is the most that any routing could cause.
"""

from dataclasses import dataclass
from math import prod

from meshc.frontends.common import functions as fn
from meshc.frontends.common.dtypes import BOOL, I32
from meshc.frontends.common.tensor import Tensor
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import ReduceKind


def sparse_matmul(a: Tensor, b: Tensor, sparsity: Tensor, is_a_sparse: bool) -> Tensor:
    """Multiplies by [1, experts, k, n]. The blocks that `sparsity` leaves out are zero."""
    products = a @ b if is_a_sparse else a.unsqueeze(2, 3) @ b
    return fn.where(sparsity.astype(BOOL).reshape(*products.shape[:-2], 1, 1), products, 0)


@dataclass(frozen=True)
class Experts:
    mesh: tuple[int, ...]

    mapping: Tensor
    """[1, 1, experts, chips], which is 1 where a chip holds an expert."""

    def dispatch(self, x: Tensor, axis: int) -> Tensor:
        """The rows of all chips along an axis of the mesh, as one matrix."""
        rows, groups = x.flatten(0, -1), self._along(axis)
        return rows.emit(ops.AllGatherOp(rows.value, axis=0, groups=groups)) if groups else rows

    def remap(self, scores: Tensor, chosen: Tensor, count: int, block: int) -> list[Tensor]:
        """The scores for this chip's `count` experts, and the blocks of tokens that need each."""
        own = self._own(count)
        is_chosen = fn.largest(_matches(chosen, own), 1).squeeze(1)
        weights = fn.where(is_chosen, scores.flatten(0, -1).take(1, own), 0)
        blocks = fn.pad(is_chosen, 0, 0, -is_chosen.shape[0] % block, False).unflatten(0, -1, block)
        return [weights, fn.largest(blocks, 1)]

    def combine(self, x: Tensor, chosen: Tensor, axis: int) -> Tensor:
        """Takes [experts, tokens..., width], and gives [choices, this chip's tokens, width]."""
        matches = _matches(chosen, self._own(x.shape[0])).transpose(1, 0, 2)
        tokens = matches.shape[1]
        rows = fn.arg_reduce(matches, ReduceKind.Max, 2).squeeze(2) * tokens + fn.iota(x, tokens)
        picked = x.reshape(x.shape[0] * tokens, x.shape[-1]).take(0, rows)
        y = fn.where(fn.largest(matches, 2), picked, 0)

        if (groups := self._along(axis)) is None:
            return y
        return y.emit(ops.ReduceScatterOp(y.value, kind=ReduceKind.Sum, axis=1, groups=groups))

    def _own(self, count: int) -> Tensor:
        """The numbers of this chip's experts, in rising order."""
        table, chips = self.mapping.flatten(0, -1).astype(I32), prod(self.mesh)
        if table.shape[1] != chips or table.shape[0] != count * chips:
            raise ValueError(f"its mapping does not give {count} experts to each of {chips} chips")

        everyone = ops.ChipGroups(mesh=self.mesh, axes=tuple(range(len(self.mesh))))
        chip = table.emit(ops.ChipIndexOp(groups=everyone)) if chips > 1 else table.lift(0)
        return fn.top_k(table.take(1, chip), 0, count)[1].astype(I32)

    def _along(self, axis: int) -> ops.ChipGroups | None:
        if prod(self.mesh) == 1:
            return None
        groups = ops.ChipGroups(mesh=self.mesh, axes=(axis,))
        return groups if self.mesh[axis] > 1 else None


def _matches(chosen: Tensor, experts: Tensor) -> Tensor:
    """Whether each choice of each token is each expert: [tokens, choices, experts]."""
    return chosen.flatten(0, -1).astype(I32).unsqueeze(2).equals(experts)
