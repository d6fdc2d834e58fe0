"""The structure of a module: its functions, their blocks, and who calls whom."""

from collections.abc import Iterator

from jaxlib.mlir import ir

from meshc.errors import MeshcError, did_you_mean
from meshc.frontends.common.front_end import Entry


def functions_of(module: ir.Module) -> dict[str, ir.Operation]:
    functions = (op for op in ops_in(module.body) if op.name == "func.func")
    return {ir.StringAttr(op.attributes["sym_name"]).value: op for op in functions}


def lift_inner_module(module: ir.Module, entry: Entry | None) -> None:
    """Replaces a module that holds no functions, but other modules, by the one that has them.

    Among several, the entry picks the one with a function of that name.
    """
    while not functions_of(module):
        inner = [op for op in ops_in(module.body) if op.name == "builtin.module"]
        wanted = [op for op in inner if entry and entry.name in ir.SymbolTable(op)]
        if not inner:
            return
        if len(chosen := wanted or inner) > 1:
            raise MeshcError(
                f"the file has {len(inner)} modules; give each a file of its own, or pick a "
                "function that only one of them has with --entry"
            )

        kept, attributes = ops_in(body_of(chosen[0])), chosen[0].attributes
        for name in list(attributes):
            module.operation.attributes[name] = attributes[name]
        for op in kept:
            module.body.append(op)
        for op in inner:
            op.erase()


def declared_count(module: ir.Module, what: str) -> int:
    """How many "replicas" or "partitions" run the module."""
    count = module.operation.attributes.get(f"mhlo.num_{what}")
    return count.value if isinstance(count, ir.IntegerAttr) else 1


def body_of(op: ir.Operation, region: int = 0) -> ir.Block:
    blocks = op.regions[region].blocks
    if len(blocks) != 1:
        raise MeshcError(
            f"a {op.name} has {len(blocks)} blocks in place of one; export the module again"
        )
    return blocks[0]


def ops_in(block: ir.Block) -> list[ir.Operation]:
    return [op.operation for op in block.operations]


def nested_ops(op: ir.Operation) -> Iterator[ir.Operation]:
    for region in op.regions:
        for block in region.blocks:
            for inner in ops_in(block):
                yield inner
                yield from nested_ops(inner)


def entry_point(module: ir.Module) -> ir.Operation:
    """`main`, or else the only function, or the only public one."""
    functions = functions_of(module)
    public = [name for name, op in functions.items() if _is_public(op) or len(functions) == 1]
    if "main" not in functions and len(public) != 1:
        raise MeshcError(
            f"the module has no function @main (it has {', '.join(functions) or 'none'}); "
            "pick one with --entry"
        )
    return functions["main" if "main" in functions else public[0]]


def name_entry_main(module: ir.Module, entry: Entry | None = None) -> None:
    """Renames the entry point to `main`, by which XLA and MLIR's passes know it."""
    functions = functions_of(module)
    function = _chosen(functions, entry) or entry_point(module)
    if "main" in functions and functions["main"] != function:
        _rename(module, functions["main"], max(functions, key=len) + "_main", "private")
    _rename(module, function, "main", "public")


def _chosen(functions: dict[str, ir.Operation], entry: Entry | None) -> ir.Operation | None:
    if entry is None:
        return None
    function = functions.get(entry.name)
    if function is None and entry.is_required:
        hint = did_you_mean(entry.name, functions) or f"; it has {', '.join(functions) or 'none'}"
        raise MeshcError(f"--entry {entry.name}: the module has no function of this name{hint}")
    return function if function and (entry.is_required or _is_public(function)) else None


def _rename(module: ir.Module, function: ir.Operation, name: str, visibility: str) -> None:
    old = ir.StringAttr(function.attributes["sym_name"]).value
    ir.SymbolTable.replace_all_symbol_uses(old, name, module.operation)
    ir.SymbolTable.set_symbol_name(function, name)
    function.attributes["sym_visibility"] = ir.StringAttr.get(visibility)


def reachable_functions(module: ir.Module) -> dict[ir.Operation, ir.Operation | None]:
    """The entry point and all that it calls, directly or not, each with its first caller."""
    functions, pending = functions_of(module), [entry_point(module)]
    callers = dict.fromkeys(pending)
    for function in pending:
        for op in nested_ops(function):
            for callee in (functions[name] for name in callees(op) if name in functions):
                if callee not in callers:
                    callers[callee] = op
                    pending.append(callee)
    return callers


def reachable_ops(module: ir.Module) -> list[ir.Operation]:
    return [op for function in reachable_functions(module) for op in nested_ops(function)]


def callees(op: ir.Operation) -> list[str]:
    references = [op.attributes.get("callee"), op.attributes.get("decomposition")]
    if "called_computations" in op.attributes:
        references += ir.ArrayAttr(op.attributes["called_computations"])
    return [found.value for found in references if isinstance(found, ir.FlatSymbolRefAttr)]


def _is_public(function: ir.Operation) -> bool:
    visibility = function.attributes.get("sym_visibility")
    return visibility is None or ir.StringAttr(visibility).value == "public"
