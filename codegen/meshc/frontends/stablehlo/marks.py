"""What tt-xla and tt-mlir say about a function's arguments: their names, and which are state."""

from collections.abc import Container, Sequence

from jaxlib.mlir import ir
from xdsl.ir import SSAValue

from meshc.frontends.stablehlo.attributes import members_of
from meshc.frontends.stablehlo.node import kind_of
from meshc.frontends.stablehlo.settings import Settings
from meshc.frontends.stablehlo.structure import body_of, entry_point, nested_ops
from meshc.ir.declared_state import declare_state
from meshc.ir.function import Function
from meshc_dialects import meshc as ops
from meshc_dialects.support import SpecOp, type_of

FRONTEND_ATTRIBUTES = "mhlo.frontend_attributes"

_MARKS = ("@tt.mark_argument", "@tt.weight_dtype_override")
_STEADY_KINDS = ("parameter", "constant")
_KEEP_ORDER = (ops.MeshShardOp, ops.ShardingHintOp, ops.ReshapeOp)


def move_marks_to_arguments(module: ir.Module) -> None:
    """Replaces the calls that mark a tensor by attributes of the argument that it comes from."""
    function = entry_point(module)
    arguments = list(body_of(function).arguments)
    marks = [op for op in nested_ops(module.operation) if _is_mark(op)]
    listed = [{each.name: each.attr for each in own} for own in _argument_attributes(function)]

    for op in marks:
        source = op.operands[0]
        while not isinstance(source.owner, ir.Block) and source.owner.name == "stablehlo.reshape":
            source = source.owner.operands[0]
        if source in arguments and FRONTEND_ATTRIBUTES in op.attributes:
            given = {each.name: each.attr for each in op.attributes[FRONTEND_ATTRIBUTES]}
            listed[arguments.index(source)] |= {k: x for k, x in given.items() if "." in k}
        op.results[0].replace_all_uses_with(op.operands[0])
        op.erase()

    if marks and listed:
        function.attributes["arg_attrs"] = ir.ArrayAttr.get(list(map(ir.DictAttr.get, listed)))


def marks_of(function: ir.Operation) -> list[Settings]:
    """The attributes of each argument. All the members of a tuple share theirs."""
    pairs = zip(body_of(function).arguments, _argument_attributes(function), strict=True)
    return [Settings(own) for argument, own in pairs for _ in members_of(argument.type)]


def drop_foreign_attributes(module: ir.Module) -> None:
    """Removes the attributes of unknown dialects, such as `#ttcore`, which XLA cannot read."""

    def known(own: ir.DictAttr) -> ir.DictAttr:
        return ir.DictAttr.get({x.name: x.attr for x in own if not _is_foreign(x.attr)})

    for op in (module.operation, *nested_ops(module.operation)):
        for name in list(op.attributes):
            if _is_foreign(op.attributes[name]):
                del op.attributes[name]
            elif op.name == "func.func" and name in ("arg_attrs", "res_attrs"):
                op.attributes[name] = ir.ArrayAttr.get(list(map(known, op.attributes[name])))


def declare_marked_state(
    function: Function, source: ir.Operation, arguments: Sequence[str], writers: Container[str]
) -> None:
    """Keeps parameters and constants resident, and caches as state.

    A cache is an input that comes back as an output once the nodes in `writers` have updated it.
    """
    marks = zip(arguments, marks_of(source), strict=True)
    state = {x: "" for x, own in marks if own.text("ttcore.argument_type", "") in _STEADY_KINDS}

    inputs = {value: name for name, value in function.inputs.items()}
    for output, value in function.outputs.items():
        cache = _cache_behind(value, writers)
        if cache in inputs and type_of(cache) == type_of(value):
            state[inputs[cache]] = output
    declare_state(function, state)


def _cache_behind(value: SSAValue, writers: Container[str]) -> SSAValue | None:
    is_written = False
    while isinstance(op := value.owner, SpecOp):
        writes = op.node in writers and op.definition.overwrites is not None
        if not (writes or isinstance(op, _KEEP_ORDER)):
            return None
        value, is_written = op.operands[0], is_written or writes
    return value if is_written else None


def _argument_attributes(function: ir.Operation) -> list[ir.DictAttr]:
    if "arg_attrs" in function.attributes:
        return list(map(ir.DictAttr, function.attributes["arg_attrs"]))
    return [ir.DictAttr.get({}) for _ in body_of(function).arguments]


def _is_mark(op: ir.Operation) -> bool:
    if kind_of(op) not in _MARKS:
        return False
    return len(op.operands) == len(op.results) == 1 and op.operands[0].type == op.results[0].type


def _is_foreign(attribute: ir.Attribute) -> bool:
    return isinstance(attribute, ir.OpaqueAttr)
