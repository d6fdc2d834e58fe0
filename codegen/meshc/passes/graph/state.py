"""Applies `--state` and `--resident`, which turn inputs into tensors that stay on the device."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from xdsl.ir import SSAValue

from meshc.errors import MeshcError
from meshc.ir.builder import Builder
from meshc.ir.declared_state import declared_state, settle_declared_state
from meshc.ir.meshes import groups_of, joins_shards
from meshc.ir.passes import Pass
from meshc.ir.program import Program
from meshc.ir.provenance import specialised_inputs
from meshc.passes.graph.rewriting import erase_unused
from meshc.passes.graph.state_patterns import StateTensor, state_tensors
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import ChipGroups, MeshShardDirection
from meshc_dialects.support import SpecOp, TensorType, type_of

_Cut = tuple[ChipGroups, tuple[int, ...]]


@dataclass(frozen=True)
class BindState(Pass):
    """Makes inputs state, and outputs the stores to it. Functions share the state of one name."""

    name = "bind-state"

    state: tuple[str, ...] = ()
    """Each is INPUT=OUTPUT, in which `*` stands for the same text on both sides."""

    resident: tuple[str, ...] = ()

    def run(self, program: Program) -> None:
        if not (self.state or self.resident or any(map(declared_state, program.functions))):
            return

        tensors = state_tensors(program, self.state, self.resident)
        _refuse_specialised(program, tensors)
        _drop_idle_hints(program)
        for tensor in tensors:
            _bind(program, tensor)

        for function in program.functions:
            settle_declared_state(function)
            function.remove_inputs({x.inputs[function] for x in tensors if function in x.inputs})
            stored = {each.outputs.get(function) for each in tensors}
            outputs = function.outputs.items()
            function.set_outputs({name: value for name, value in outputs if name not in stored})
        erase_unused(program, program.ops())


def _refuse_specialised(program: Program, tensors: Sequence[StateTensor]) -> None:
    kept = {program.qualified(*port) for each in tensors for port in each.inputs.items()}
    for each in specialised_inputs(program):
        if each.name in kept:
            raise MeshcError(
                f"'{each.name}' cannot stay on the device, because {each.node} needs its value "
                "at compile time; leave it out of --state and --resident"
            )


def _drop_idle_hints(program: Program) -> None:
    """A program with mesh ops of its own follows no hints, which would hide how it cuts state."""
    for op in program.ops() if any(map(groups_of, program.ops())) else ():
        if isinstance(op, ops.ShardingHintOp):
            program.replace(op, [op.input])


def _bind(program: Program, tensor: StateTensor) -> None:
    readers = {function: function.inputs[name] for function, name in tensor.inputs.items()}
    whole = _common_type(program, tensor)
    node = _node_of(tensor)

    cut = _common_cut(readers.values())
    groups, dims = cut or (None, ())
    counts = ops.shard_counts(whole.rank, groups, dims) if groups else (1,) * whole.rank
    state = ops.StateOp(
        symbol=tensor.name,
        shape=[size // count for size, count in zip(whole.shape, counts, strict=True)],
        element=whole.element,
        output=_output_name(program, tensor),
        groups=groups,
        dims=dims,
        node=node,
    )
    program.add_state(state)

    for function, argument in readers.items():
        loaded = Builder(program, function.start, node).emit(ops.LoadOp(state.result))
        for user in [use.operation for use in argument.uses] if cut else ():
            program.replace(user, [loaded])
        program.replace_uses(argument, loaded)

    for function, output in tensor.outputs.items():
        builder = Builder(program, function.terminator, output)
        value = _on_the_chips(builder, function.outputs[output], cut)
        builder.insert(ops.StoreOp(state.result, value))


def _node_of(tensor: StateTensor) -> str:
    paths = (each.node_of(name) for each, name in tensor.inputs.items() if name in each.paths)
    return next(paths, tensor.name)


def _output_name(program: Program, tensor: StateTensor) -> str:
    """With its function's name, if another function has an unrelated output that is called so."""
    for function, name in tensor.outputs.items():
        others = (each for each in program.functions if tensor.outputs.get(each) != name)
        is_taken = any(name in each.outputs for each in others)
        return program.qualified(function, name) if is_taken else name
    return ""


def _common_type(program: Program, tensor: StateTensor) -> TensorType:
    (reader, first), *others = (
        (function, type_of(function.inputs[name])) for function, name in tensor.inputs.items()
    )
    for function, type in others:
        if type != first:
            raise MeshcError(
                f"the functions share the state '{tensor.name}', but {reader.name} takes "
                f"{_spell(first)} and {function.name} {_spell(type)}; give it one shape and type, "
                f"or write {reader.name}/{tensor.name} if only that function has it"
            )

    for function, output in tensor.outputs.items():
        if (type := type_of(function.outputs[output])) != first:
            raise MeshcError(
                f"--state: output '{program.qualified(function, output)}' is {_spell(type)}, so it "
                f"cannot overwrite '{tensor.name}', which is {_spell(first)}; "
                + _cure_for_output(tensor, type, first)
            )
    return first


def _cure_for_output(tensor: StateTensor, output: TensorType, state: TensorType) -> str:
    if output.shape == state.shape:
        return "cast the output to the input's type in the model"
    for function, name in tensor.outputs.items():
        if type_of(function.outputs[name]) == state:
            return f"if only {function.name} overwrites it, write {function.name}/{name}"
    return (
        "state keeps its shape, so export a cache with a fixed capacity that the model updates "
        "at a position"
    )


def _spell(type: TensorType) -> str:
    return f"{type.element} {list(type.shape)}"


def _common_cut(arguments: Iterable[SSAValue]) -> _Cut | None:
    """How a program that shards its inputs itself always cuts this one, if it does."""
    users = [use.operation for argument in arguments for use in argument.uses]
    cuts = {
        (op.groups, op.dims) if isinstance(op, ops.MeshShardOp) and not joins_shards(op) else None
        for op in users
    }
    return cuts.pop() if len(cuts) == 1 else None


def _on_the_chips(builder: Builder, value: SSAValue, cut: _Cut | None) -> SSAValue:
    """An output as the state is cut, without the way through the host that a join would take."""
    if isinstance(join := value.owner, ops.MeshShardOp) and joins_shards(join):
        value = join.input
        if (join.groups, join.dims) == cut:
            return value
        for axis, dim in reversed(list(zip(join.groups.axes, join.dims, strict=True))):
            along = ChipGroups(mesh=join.groups.mesh, axes=(axis,))
            value = builder.emit(ops.AllGatherOp(value, axis=dim, groups=along))

    if cut is None:
        return value
    split: SpecOp = ops.MeshShardOp(
        value, direction=MeshShardDirection.FullToShard, groups=cut[0], dims=cut[1]
    )
    return builder.emit(split)
