"""Minimises the tables of several functions, which their shared weights tie too closely for one go.

Elimination gives a variable its first value where a table would grow too large. So a good solution
is found one function after the other, and its values are put first.
"""

from collections.abc import Container, Sequence
from functools import reduce

import numpy as np

from meshc.passes.tile.layouts.search.elimination import Table, minimise


def minimise_in_turn(
    sizes: Sequence[int], tables: Sequence[Table], leading: Container[int]
) -> list[int]:
    """`leading` are the variables of the first function and of the state."""
    is_own = [all(variable in leading for variable in table.variables) for table in tables]
    first = minimise(sizes, (table for table, own in zip(tables, is_own, strict=True) if own))

    def settled(table: Table) -> Table:
        known = (variable for variable in table.variables if variable in leading)
        return reduce(lambda left, variable: left.fixing(variable, first[variable]), known, table)

    others = (settled(table) for table, own in zip(tables, is_own, strict=True) if not own)
    later = minimise(sizes, others)
    start = [(first if variable in leading else later)[variable] for variable in range(len(sizes))]

    def rolled(table: Table) -> Table:
        shifts = [-start[variable] for variable in table.variables]
        if not any(shifts):
            return table
        return Table(table.variables, np.roll(table.costs, shifts, tuple(range(len(shifts)))))

    steps = minimise(sizes, map(rolled, tables))
    return [(value + step) % size for value, step, size in zip(start, steps, sizes, strict=True)]
