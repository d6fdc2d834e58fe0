"""An entry function of a program, with its named inputs and outputs."""

from collections.abc import Container, Iterator, Mapping, Sequence

from xdsl.dialects.builtin import FunctionType, StringAttr
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, BlockArgument, Operation, SSAValue
from xdsl.rewriter import Rewriter

from meshc.errors import MeshcError
from meshc.ir.paths import dotted
from meshc.ir.string_attributes import (
    set_string_list,
    set_string_table,
    string_in_table,
    string_list,
    string_table,
)
from meshc_dialects.meshc import StateOp
from meshc_dialects.support import SpecOp, TensorType, to_xdsl


class Function:
    """A `func.func` whose body is one block."""

    def __init__(self, op: FuncOp) -> None:
        if len(op.body.blocks) != 1:
            raise MeshcError("the body of a program's function is one block")
        terminator = op.get_return_op()
        if terminator is None:
            raise MeshcError("the program's function must end in func.return")

        self.op = op
        self.block: Block = op.body.block
        self.terminator: ReturnOp = terminator

        # Rewriting the attributes for each of many inputs would take quadratic time.
        self._new_input_names: list[str] | None = None
        self._signature_is_stale = False

    @property
    def name(self) -> str:
        return self.op.sym_name.data

    @name.setter
    def name(self, name: str) -> None:
        self.op.properties["sym_name"] = StringAttr(name)

    @property
    def inputs(self) -> dict[str, SSAValue]:
        self.write_interface()
        return self._named("input_names", "arg", self.block.args)

    @property
    def outputs(self) -> dict[str, SSAValue]:
        return self._named("output_names", "out", tuple(self.terminator.operands))

    @property
    def start(self) -> Operation:
        """The first op behind the declarations of state."""
        later = (op for op in self.block.ops if not isinstance(op, StateOp))
        first: Operation = next(later)
        return first

    @property
    def paths(self) -> dict[str, str]:
        """The path of each port that is a leaf of a pytree, also once it has become state."""
        return string_table(self.op, "paths")

    @paths.setter
    def paths(self, paths: Mapping[str, str]) -> None:
        set_string_table(self.op, "paths", paths)

    def node_of(self, input: str) -> str:
        """What reports call an input, and the ops that bring it to the device."""
        path = string_in_table(self.op, "paths", input)
        return input if path is None else dotted(path)

    def add_input(self, name: str, type: TensorType) -> SSAValue:
        if self._new_input_names is None:
            self._new_input_names = list(self.inputs)
        self._new_input_names.append(name)
        self.note_new_types()
        return self.block.insert_arg(to_xdsl(type), len(self.block.args))

    def remove_inputs(self, names: Container[str]) -> None:
        """Removes inputs that nothing uses. The others keep their names."""
        inputs = self.inputs
        self._new_input_names = [name for name in inputs if name not in names]
        for name, argument in reversed(inputs.items()):
            if name in names and isinstance(argument, BlockArgument):
                self.block.erase_arg(argument)
        self.note_new_types()

    def retype_input(self, argument: SSAValue, type: TensorType) -> SSAValue:
        """Gives an input another type, and returns the value that now stands for it."""
        self.note_new_types()
        return Rewriter.replace_value_with_new_type(argument, to_xdsl(type))

    def set_outputs(self, outputs: Mapping[str, SSAValue]) -> None:
        self.write_interface()  # The inputs' names come first in the text.
        set_string_list(self.op, "output_names", list(outputs))
        self.terminator.operands = list(outputs.values())
        self.note_new_types()

    def note_new_types(self) -> None:
        self._signature_is_stale = True

    def write_interface(self) -> None:
        """Brings the op's names and signature up to date."""
        if self._new_input_names is not None:
            set_string_list(self.op, "input_names", self._new_input_names)
        if self._signature_is_stale:
            signature = FunctionType.from_lists(self.block.arg_types, self.terminator.operand_types)
            self.op.properties["function_type"] = signature
        self._new_input_names, self._signature_is_stale = None, False

    def _named(self, key: str, prefix: str, values: Sequence[SSAValue]) -> dict[str, SSAValue]:
        if key not in self.op.attributes:
            return {f"{prefix}{index}": value for index, value in enumerate(values)}

        names = string_list(self.op, key)
        if not len(names) == len(set(names)) == len(values):
            raise MeshcError(f"{key} must be a list of {len(values)} different strings")
        return dict(zip(names, values, strict=True))


def walk(block: Block) -> Iterator[SpecOp]:
    """A block's ops in the order in which they end, so that a loop comes after its body."""
    for op in block.ops:
        if isinstance(op, SpecOp):
            if op.regions:
                yield from walk(op.body)
            yield op
