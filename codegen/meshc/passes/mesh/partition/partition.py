"""The pass: decides whether and over which chips to split a program, and records why."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import ClassVar

from meshc.errors import MeshcError
from meshc.ir.meshes import groups_of
from meshc.ir.passes import Pass
from meshc.ir.placement import label_of
from meshc.ir.program import Program
from meshc.passes.graph import Cse, Dce, FuseElementwise, FuseEpilogues, MergeMovement
from meshc.passes.mesh.hints import drop_hints, hints_in, unify_meshes
from meshc.passes.mesh.partition.arrangements import Arrangement, arrange, chip_counts
from meshc.passes.mesh.partition.device import Device
from meshc.passes.mesh.partition.planner import Planner, Trial
from meshc.passes.mesh.partition.rewriting import add_transfers, drop_whole_transfers
from meshc.passes.mesh.partition.strategies import Strategy, parse_strategy
from meshc.passes.mesh.place_on_mesh import available_chips
from meshc.passes.mesh.route_collectives import routing_for
from meshc.passes.tile.formats.expected import ExpectedPrecision
from meshc.plans import MeshPlan, Rival
from meshc.precision import Precision, load_precision
from meshc.targets import Target, load_target
from meshc.targets.submeshes import describe
from meshc_dialects.meshc import Grid, Submesh, Topology
from meshc_dialects.support import ceil_div

LEAST_GAIN = 0.02
"""More chips must promise to be faster by this share, or they stay idle."""

_CLEAN_UP = (MergeMovement(), Cse(), FuseElementwise(), FuseEpilogues(), Dce())


@dataclass(frozen=True)
class Partition(Pass):
    """Follows a program's annotations, or else `parallel`. One with mesh ops of its own stays."""

    name: ClassVar[str] = "partition"

    target: Target | str = "n150"
    mesh: Submesh | str = ""
    submesh: str = ""
    parallel: str = "auto"
    precision: Precision | str = ""
    level: int = 1
    topology: str = ""
    links: int = 0

    def run(self, program: Program) -> None:
        target = load_target(self.target)
        available = available_chips(target, self.mesh, self.submesh)
        given = program.planning.given.mesh

        if reason := self._reason_to_stay(program, available):
            if given and (given.ops or prod(given.shape or ()) > 1):
                given.refuse(f"it splits the model over chips, but {reason}; delete `mesh`")
            drop_hints(program)
            return

        annotated = unify_meshes(program)
        add_transfers(program)
        expected = ExpectedPrecision(program, load_precision(self.precision or None), target)
        planner = Planner(
            program,
            Device(target.chip, program.submesh, expected, uses_l1=self.level > 0),
            routing_for(target, self.topology or None, self.links or None),
            parse_strategy(self.parallel),
        )

        trials = _Trials(program, planner, available, target.name)
        if annotated or (given and (given.shape or given.ops)):
            trials.attempt_given(annotated, given)
        else:
            trials.attempt_all()
        _carry_out(program, planner, trials)

    def _reason_to_stay(self, program: Program, available: Submesh) -> str | None:
        if available.shape == Grid(rows=1, columns=1):
            return f"it has only {describe(available)}"

        # Stamps have shared the batch already, along a first axis of their own.
        own_axes = [(0,)] if len(available.offsets) > 1 else []
        is_manual = any(
            groups.axes not in own_axes for op in program.ops() if (groups := groups_of(op))
        )
        if is_manual or isinstance(self.mesh, Submesh):
            return "the program says itself what each chip does"
        return None


class _Trials:
    def __init__(self, program: Program, planner: Planner, available: Submesh, target: str) -> None:
        self.program = program
        self.planner = planner
        self.available = available
        self.room = f"{describe(available)} of {target}"
        self.done: list[Trial] = []

    def attempt_given(self, annotated: tuple[int, ...], given: MeshPlan | None) -> None:
        shape = tuple(size for size in (given and given.shape) or annotated if size > 1) or (1,)
        arrangement = self._arrange(shape, is_required=True)

        if given and annotated and shape != annotated:
            given.refuse(f"the model is annotated for a mesh of {_spell(annotated)}; keep that")
        if given and not (annotated or given.shape):
            given.refuse("the splits of ops need the mesh's `shape`, such as 8 or 2x4; add it")
        for decision in self.planner.given.values():
            if decision.split and len(decision.split) != len(shape):
                decision.refuse(f"give one split for each axis of the mesh of {_spell(shape)}")

        if arrangement is None:
            cause = f"needs a rectangle of {prod(shape)} chips for its {_spell(shape)} mesh"
            message = f"{cause}, but has {self.room}; choose a larger --target, --mesh or --submesh"
            if given and not annotated:
                given.refuse(f"it {message}")
            raise MeshcError(f"{label_of(hints_in(self.program)[0])}: its sharding {message}")
        self._attempt([arrangement])

    def attempt_all(self) -> None:
        """One axis over more and more chips, and then two over the best and the largest of them."""
        room, strategy = self.available.shape, self.planner.strategy
        lines = [line for chips in chip_counts(room) if (line := self._arrange((chips,)))]

        if strategy == Strategy.DATA:
            batch = self.planner.batch
            self._attempt([min(lines, key=lambda line: ceil_div(batch, line.chips))])
            return

        lines = lines[-1:] if strategy == Strategy.TENSOR else lines
        self._attempt(lines, still_to_come=2)

        rectangles = (each.submesh.shape for each in (self.best.arrangement, lines[-1]))
        sides = [
            (grid.rows, grid.columns) for grid in rectangles if min(grid.rows, grid.columns) > 1
        ]
        shapes = dict.fromkeys(shape for pair in sides for shape in (pair, pair[::-1]))
        self._attempt([plane for shape in shapes if (plane := self._arrange(shape))])

    def _arrange(self, shape: tuple[int, ...], *, is_required: bool = False) -> Arrangement | None:
        if shape == (1,):
            return Arrangement(shape, self.program.submesh)

        arrangement = arrange(shape, self.available)
        if arrangement and not is_required and self.planner.routing.topology == Topology.Ring:
            is_open = any(p.chips > 2 and p.topology != Topology.Ring for p in arrangement.paths())
            return None if is_open else arrangement
        return arrangement

    def _attempt(self, arrangements: Sequence[Arrangement], still_to_come: int = 0) -> None:
        total = len(self.done) + len(arrangements) + still_to_come + 1
        for arrangement in arrangements:
            self.program.planning.progress("Splitting over the chips", len(self.done), total)
            self.done.append(self.planner.attempt(arrangement))

    def fits(self, trial: Trial) -> bool:
        return self.planner.is_fixed or trial.dram_bytes <= self.planner.capacity

    @property
    def best(self) -> Trial:
        """If none fits, the smallest: the memory plan then says exactly what is missing."""
        fitting = sorted(filter(self.fits, self.done), key=lambda trial: trial.arrangement.chips)
        if not fitting:
            return min(self.done, key=lambda trial: trial.dram_bytes)

        least = min(trial.ns for trial in fitting)
        chips = next(t.arrangement.chips for t in fitting if t.ns <= least * (1 + LEAST_GAIN))
        return min((t for t in fitting if t.arrangement.chips == chips), key=lambda t: t.ns)


def _carry_out(program: Program, planner: Planner, trials: _Trials) -> None:
    best = trials.best
    arrangement = best.arrangement
    decisions = planner.carry_out(best)
    program.submesh = arrangement.submesh

    drop_hints(program)
    for step in _CLEAN_UP if arrangement.chips > 1 else ():
        step.run(program)
    estimate = planner.estimate(program, arrangement)
    drop_whole_transfers(program)

    beaten = sorted(trials.done, key=lambda trial: (not trials.fits(trial), trial.ns))
    rivals = tuple(
        Rival(trial.arrangement.describe(), trial.ns - best.ns if trials.fits(trial) else None)
        for trial in beaten
        if trial is not best
    )
    plan = MeshPlan(shape=arrangement.shape, ops=decisions, estimate_ns=estimate, rivals=rivals)
    program.planning.chosen = replace(program.planning.chosen, mesh=plan)
    program.planning.progress("Splitting over the chips", len(beaten) + 1, len(beaten) + 1)


def _spell(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape))
