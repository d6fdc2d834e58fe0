"""Applies `--trips`, which tells dry runs and the planners what to assume where data decides."""

from collections import defaultdict
from dataclasses import dataclass

from meshc.errors import MeshcError, did_you_mean
from meshc.ir.passes import Pass
from meshc.ir.program import Program
from meshc.ir.regions import branch_of, entry_name, move_body
from meshc.passes.graph.state_patterns import match
from meshc_dialects import meshc as ops
from meshc_dialects.support import SpecOp

_MOST_DIGITS = 9


@dataclass(frozen=True)
class AssumeTrips(Pass):
    """Sets the trips that a `while` is assumed to make, and the branch that a node is to take."""

    name = "assume-trips"

    trips: tuple[str, ...] = ()
    """Each is NODE=N, in which `*` stands for any text. Later ones win."""

    def run(self, program: Program) -> None:
        for request in self.trips:
            regions = _regions_by_node(program)
            pattern, number = _parsed(request)
            nodes = [node for node in regions if match(pattern, node) is not None]
            if not nodes:
                known = f"; those that do are {', '.join(regions)}" if regions else "; leave it out"
                raise MeshcError(
                    f"--trips {request}: no loop or branch of that name depends on data"
                    f"{did_you_mean(pattern, regions) or known}"
                )
            for node in nodes:
                _assume(program, regions[node], number, f"--trips {request}: {node}")


def _parsed(request: str) -> tuple[str, int]:
    pattern, _, digits = request.rpartition("=")
    if not pattern or not digits.isdecimal() or len(digits) > _MOST_DIGITS:
        raise MeshcError(
            f"--trips {request}: write NODE=N, with a whole number of at most {_MOST_DIGITS} digits"
        )
    return pattern, int(digits)


def _assume(
    program: Program, regions: list[ops.WhileOp | ops.IfOp], number: int, subject: str
) -> None:
    branches = {op: branch_of(op.node)[1] for op in regions if isinstance(op, ops.IfOp)}
    if branches and number > (last := max(1, *branches.values())):
        raise MeshcError(f"{subject} is a branch; give a number from 0 to {last}")

    for op in regions:
        if isinstance(op, ops.IfOp):
            _replace(program, op, ops.IfOp(op.condition, assumed=branches[op] == number))
            continue

        if isinstance(entry := op.parent_op(), ops.IfOp) and _is_entry(entry):
            _replace(program, entry, ops.IfOp(entry.condition, assumed=number > 0))
        elif number == 0:
            raise MeshcError(f"{subject} always makes its first trip; give at least 1")
        _replace(program, op, ops.WhileOp(assumed_trips=max(number, 1)))


def _replace(program: Program, old: SpecOp, new: SpecOp) -> None:
    new.node = old.node
    move_body(old, new)
    program.replace(old, new)


def _regions_by_node(program: Program) -> dict[str, list[ops.WhileOp | ops.IfOp]]:
    regions = defaultdict[str, list[ops.WhileOp | ops.IfOp]](list)
    for op in program.ops():
        if isinstance(op, ops.WhileOp):
            regions[op.node].append(op)
        elif isinstance(op, ops.IfOp) and not _is_entry(op):
            regions[branch_of(op.node)[0]].append(op)
    return regions


def _is_entry(op: ops.IfOp) -> bool:
    loops = (inner for inner in op.body.ops if isinstance(inner, ops.WhileOp))
    return any(op.node == entry_name(loop.node) for loop in loops)
