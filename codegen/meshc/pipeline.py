"""Compilation in stages: import, optimise, and lower for a target. A back end then writes."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from meshc.errors import MeshcError
from meshc.frontends import Model, load_model
from meshc.frontends.common.front_end import Entry
from meshc.frontends.modules import Module, load_module
from meshc.frontends.torch import share_buffers
from meshc.ir.arrays import Array
from meshc.ir.faults import reporting_faults
from meshc.ir.meshes import groups_of
from meshc.ir.passes import Pass
from meshc.ir.program import Program
from meshc.ir.provenance import mark_hand_written
from meshc.options import MODEL_OPTIONS, Options
from meshc.passes.graph import GRAPH_PASSES, AssumeTrips, BindState, RecogniseAttention
from meshc.passes.graph.contractions import QuantisedProduct
from meshc.passes.graph.parameters import bind_parameters
from meshc.passes.graph.quantised import QuantiseProducts
from meshc.passes.inherited_plans import following_plan
from meshc.passes.mesh import first_share, specialise_on_whole_batch
from meshc.plans import Planning, read_plan, write_plan
from meshc.target_lowering import TargetLowering, lowering_for
from meshc_dialects.meshc import AttentionOp, RotaryOp, ShardingHintOp

__all__ = [
    "Module",
    "Optimised",
    "Options",
    "is_flatbuffer",
    "lower",
    "passes_for",
    "require_source",
]


def is_flatbuffer(model: Model | Module | Program) -> bool:
    return isinstance(model, str | Path) and Path(model).suffix.lower() == ".mfb"


def refuse_entry_of_module(model: Model | Module, entry: str | None) -> None:
    if entry is not None and (isinstance(model, Mapping) or is_flatbuffer(model)):
        raise MeshcError(
            f"--entry {entry}: the program keeps all its functions; leave this out, and name one "
            "when you run it"
        )


def require_source(model: Model | Module | Program) -> None:
    if is_flatbuffer(model):
        raise MeshcError(
            f"{model} is compiled already; run it with `meshc run`, "
            "or give the model that it was compiled from"
        )


def passes_for(options: Options, repeated: Sequence[str] = ()) -> tuple[Pass, ...]:
    """All that `lower` runs on an imported program, in order."""
    lowering = lowering_for(options)
    placement = lowering.placement(repeated)
    return *_optimisation(options, placement, lowering.fuses_attention), *lowering.passes


def lower(model: Model | Module | Program, options: Options) -> Program:
    """Takes a model through all stages. A program that is already in IR is lowered in place."""
    # Bad options are refused before a large model is read or downloaded.
    lowering, planning = lowering_for(options), _planning(options)
    return _lower(_optimise_for(lowering, model), lowering, planning)


class Optimised:
    """A model that is imported and optimised once, and then lowered for any targets and options.

    Some targets need a graph of their own: arrays for attention and loops, and each choice of chips
    for stamps or a sharded model. Such a graph is made on first use, and kept as well.
    """

    def __init__(self, model: Model | Module | Program, options: Options) -> None:
        self._model, self._options = model, options
        self._own_graphs: dict[Hashable, Program] = {}

    def lower(self, **changes: Any) -> Program:
        """Gives what `lower` would with these options changed."""
        if fixed := [name for name in changes if name in MODEL_OPTIONS]:
            raise MeshcError(f"{fixed[0]} changes the model itself; optimise it again for each")

        options = replace(self._options, **changes)
        lowering, planning = lowering_for(options), _planning(options)
        if self._shares_graph(lowering):
            program = _run(lowering.placement(), _copy(self._graph))
        else:
            program = _copy(self._own_graph(lowering))
        return _lower(program, lowering, planning)

    def prepare(self, **changes: Any) -> None:
        """Makes the graph that `lower` will need, so that processes forked from here share it."""
        lowering = lowering_for(replace(self._options, **changes))
        if not self._shares_graph(lowering):
            self._own_graph(lowering)

    @cached_property
    def _imported(self) -> Program:
        return _import(self._source(), self._options, unroll=False)

    @cached_property
    def _graph(self) -> Program:
        return _optimise(_copy(self._imported), self._options)

    def _source(self) -> Model | Module | Program:
        return _copy(self._model) if isinstance(self._model, Program) else self._model

    def _shares_import(self, lowering: TargetLowering) -> bool:
        if lowering.stamps > 1:
            return False
        return not (lowering.unrolls and any(op.regions for op in self._imported.ops()))

    def _shares_graph(self, lowering: TargetLowering) -> bool:
        if not self._shares_import(lowering) or _is_sharded(self._imported):
            return False
        kinds = AttentionOp | RotaryOp | QuantisedProduct
        fused = (op for op in self._graph.ops() if isinstance(op, kinds))
        return lowering.fuses_attention or not any(fused)

    def _own_graph(self, lowering: TargetLowering) -> Program:
        key = type(lowering), lowering.chips, lowering.options.mesh
        if key not in self._own_graphs:
            source = _copy(self._imported) if self._shares_import(lowering) else self._source()
            self._own_graphs[key] = _optimise_for(lowering, source)
        return self._own_graphs[key]


def _copy(program: Program) -> Program:
    """A clone whose new constants stay out of the original's store."""
    clone = program.clone()
    clone.store = copy(program.store)
    return clone


def _is_sharded(program: Program) -> bool:
    return any(groups_of(op) or isinstance(op, ShardingHintOp) for op in program.ops())


def _run(passes: Iterable[Pass], program: Program) -> Program:
    for step in passes:
        with reporting_faults(f"the pass {step.name}"):
            step.run(program)
    return program


# Importing


def _import(model: Model | Module | Program, options: Options, *, unroll: bool) -> Program:
    def load(
        source: Model, entry: Entry | None, dims: Mapping[str, int], samples: Mapping[str, Array]
    ) -> Program:
        require_source(source)
        return load_model(
            source,
            entry=entry,
            dims=dims,
            sample_inputs=samples,
            extra_outputs=options.extra_outputs,
            custom_ops=options.custom_ops,
            unroll=unroll,
            allow_pickle=options.allow_pickle,
            overwritten=[pair.partition("=")[0] for pair in options.state],
        )

    if isinstance(model, Mapping):
        model = share_buffers(model, allow_pickle=options.allow_pickle)
        return load_module(model, options.dims, options.sample_inputs, load)
    if not isinstance(model, Program):
        entry = Entry(options.entry) if options.entry else None
        model = load(model, entry, options.dims, options.sample_inputs)
    if model.designs:  # No pass has made any yet.
        mark_hand_written(model)
    return model


def _import_for(
    lowering: TargetLowering, model: Model | Module | Program
) -> tuple[Program, list[str]]:
    """The program, and the inputs for which its fixed batch is just one stamp's share."""
    options, unroll = lowering.options, lowering.unrolls
    try:
        return _import(model, options, unroll=unroll), []
    except MeshcError:
        if share := first_share(options.sample_inputs, lowering.stamps):
            samples, program = {**options.sample_inputs, **share}, None
            with suppress(MeshcError):
                program = _import(model, replace(options, sample_inputs=samples), unroll=unroll)
            if program is not None:
                specialise_on_whole_batch(program, share, options.sample_inputs)
                return program, list(share)
        raise


# Optimising


def _optimisation(
    options: Options, placement: Sequence[Pass] = (), fuses_attention: bool = True
) -> tuple[Pass, ...]:
    """The graph passes. Placement comes before them, so that they see one chip's shapes."""
    # An array multiplies i8 as it is, in designs of its own.
    left_out = () if fuses_attention else (RecogniseAttention, QuantiseProducts)
    return (
        AssumeTrips(tuple(options.trips)),
        BindState(tuple(options.state), tuple(options.resident)),
        *placement,
        *(step for step in GRAPH_PASSES if not isinstance(step, left_out)),
    )


def _optimise(
    program: Program, options: Options, placement: Sequence[Pass] = (), fuses_attention: bool = True
) -> Program:
    if options.parameters:
        bind_parameters(program, options.parameters)
    if options.more_state is not None:
        options = replace(options, state=[*options.state, *options.more_state(program)])
    return _run(_optimisation(options, placement, fuses_attention), program)


def _optimise_for(lowering: TargetLowering, model: Model | Module | Program) -> Program:
    program, repeated = _import_for(lowering, model)
    placement = lowering.placement(repeated)
    return _optimise(program, lowering.options, placement, lowering.fuses_attention)


# Lowering


def _planning(options: Options) -> Planning:
    explains = options.save_plan is not None or options.on_plan is not None
    planning = Planning(explains=explains, progress=options.progress)
    if options.plan is not None:
        planning.given = read_plan(options.plan)
    return planning


def _lower(program: Program, lowering: TargetLowering, planning: Planning) -> Program:
    program.planning, options = planning, lowering.options
    program = following_plan(program, partial(_run, lowering.passes), _copy)
    chosen = program.planning.chosen

    with reporting_faults("the verifier"):
        program.verify()
    if options.save_plan is not None:
        write_plan(chosen, options.save_plan)
    if options.on_plan is not None:
        options.on_plan(chosen)
    return program
