"""Minimises a sum of tables over their variables, by eliminating one variable at a time.

That is exact. It takes linear time on graphs that are narrow, as neural networks are. Where a table
would grow too large, the variable keeps its first value instead.
"""

import heapq
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from meshc.cost.blocks import Floats, Ints

LARGEST_TABLE = 1 << 18


@dataclass(frozen=True, eq=False)
class Table:
    """A cost for each combination of values, with one axis for each variable."""

    variables: tuple[int, ...]
    costs: Floats

    def spread_over(self, variables: Sequence[int]) -> Floats:
        """The costs with an axis for each of some variables, which include its own."""
        places = [variables.index(variable) for variable in self.variables]
        shape = [1] * len(variables)
        for place, size in zip(places, self.costs.shape, strict=True):
            shape[place] = size
        order = sorted(range(len(places)), key=places.__getitem__)
        return self.costs.transpose(order).reshape(shape)

    def fixing(self, variable: int, value: int) -> "Table":
        axis = self.variables.index(variable)
        others = self.variables[:axis] + self.variables[axis + 1 :]
        return Table(others, np.asarray(self.costs.take(value, axis)))


class _SharedWork:
    """Gives the same arrays for the same arrays, so that equal layers are worked out only once.

    Arrays go by their identity, and so are all kept alive.
    """

    def __init__(self) -> None:
        self._reshaped: dict[object, tuple[Floats, Floats]] = {}
        self._eliminated: dict[object, tuple[Ints, Floats, Sequence[Table]]] = {}

    def reshaped(self, costs: Floats, shape: tuple[int, ...]) -> Floats:
        return self._reshaped.setdefault((id(costs), shape), (costs, costs.reshape(shape)))[1]

    def eliminated(self, tables: Sequence[Table], scope: Sequence[int]) -> tuple[Ints, Floats]:
        """The best value of the scope's first variable, and the least sum, by the other ones."""
        key = tuple((id(each.costs), *map(scope.index, each.variables)) for each in tables)
        if key not in self._eliminated:
            first, *others = (table.spread_over(scope) for table in tables)
            total = sum(others, first)
            best = total.argmin(axis=0).astype(np.min_scalar_type(len(total)))
            self._eliminated[key] = np.asarray(best), np.asarray(total.min(axis=0)), tables
        return self._eliminated[key][:2]


def minimise(sizes: Sequence[int], tables: Iterable[Table]) -> list[int]:
    """The value of each variable that minimises the sum of the tables. The first wins a tie."""
    # Dictionaries serve as sets that keep their order, so that sums always round alike.
    tables_of: list[dict[Table, None]] = [{} for _ in sizes]

    # A variable's weight is the size of the table that its elimination takes. It is kept up to
    # date table by table, because a tensor may have thousands of readers.
    weights = dict(enumerate(sizes))
    neighbours: list[Counter[int]] = [Counter() for _ in sizes]

    def add(table: Table) -> None:
        for variable in table.variables:
            tables_of[variable][table] = None
        for variable, other in permutations(table.variables, 2):
            if not neighbours[variable][other]:
                weights[variable] *= sizes[other]
            neighbours[variable][other] += 1

    def remove(table: Table) -> None:
        for variable in table.variables:
            del tables_of[variable][table]
        for variable, other in permutations(table.variables, 2):
            neighbours[variable][other] -= 1
            if not neighbours[variable][other]:
                del neighbours[variable][other]
                weights[variable] //= sizes[other]

    # Variables without a choice add no weight, so any number of them could pile up as axes.
    shared = _SharedWork()
    for table in tables:
        free = tuple(variable for variable in table.variables if sizes[variable] > 1)
        add(Table(free, shared.reshaped(table.costs, tuple(sizes[each] for each in free))))
    queue = sorted((weight, variable) for variable, weight in weights.items())
    best_values: list[tuple[list[int], Ints]] = []

    while queue:
        weight, variable = heapq.heappop(queue)
        if weights.get(variable) != weight:
            continue

        scope, own = [variable, *sorted(neighbours[variable])], list(tables_of[variable])
        for table in own:
            remove(table)
        del weights[variable]

        if weight > LARGEST_TABLE:
            for table in own:
                add(table.fixing(variable, 0))
        elif own:
            best, least = shared.eliminated(own, scope)
            best_values.append((scope, best))
            add(Table(tuple(scope[1:]), least))

        for other in scope[1:]:
            heapq.heappush(queue, (weights[other], other))

    values = [0] * len(sizes)
    for (variable, *others), best in reversed(best_values):
        values[variable] = int(best[tuple(values[other] for other in others)])
    return values
