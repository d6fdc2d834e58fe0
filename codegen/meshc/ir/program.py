"""A module of weights, state and entry functions, and the edits that keep it consistent."""

from collections.abc import Mapping, Sequence
from typing import Self

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.utils.exceptions import DiagnosticException

from meshc.errors import MeshcError
from meshc.ir.designs import verify_launch, verify_structure
from meshc.ir.function import Function, walk
from meshc.ir.meshes import check_against
from meshc.ir.paths import aliases_of
from meshc.ir.recipes import dependencies, is_recipe, reconsider
from meshc.ir.regions import ancestor_in, block_of, detached
from meshc.ir.string_attributes import set_string_table, string_table
from meshc.ir.verification import verify_blocks
from meshc.ir.weights import WeightStore
from meshc.plans import Planning
from meshc.targets.mesh import ONE_CHIP
from meshc.targets.submeshes import whole
from meshc_dialects.array import CoreArray, CoreArrayAttr, DesignOp, LaunchOp
from meshc_dialects.meshc import (
    Chip,
    ChipAttr,
    MemoryPlan,
    MemoryPlanAttr,
    StateOp,
    Submesh,
    SubmeshAttr,
    WeightOp,
)
from meshc_dialects.support import SpecOp, TensorType, VerifyError, type_of


class Program:
    """A module with its entry functions, and the store that holds its weights.

    Weights and state stand in the shared block: the only function's own, or the module's if there
    are several. Inputs and outputs are then called FUNCTION/NAME.
    """

    def __init__(self, module: ModuleOp, store: WeightStore | None = None) -> None:
        members = list(module.body.block.ops)
        self.functions = [Function(op) for op in members if isinstance(op, FuncOp)]
        allowed = (FuncOp, SpecOp) if len(self.functions) > 1 else (FuncOp, DesignOp)
        if not self.functions or not all(isinstance(op, allowed) for op in members):
            raise MeshcError("a program is a module with one func.func, or more and their weights")

        self._module = module
        self.store = store or WeightStore()
        self.planning = Planning()
        self._heirs = string_table(module, "meshc.merged_nodes")

        first = self.functions[0]
        self.main, self.block, self.terminator = first.op, first.block, first.terminator
        self.shared_block = module.body.block if len(self.functions) > 1 else first.block

    @classmethod
    def empty(cls) -> Self:
        main = FuncOp("main", ((), ()))
        main.body.block.add_op(ReturnOp())
        return cls(ModuleOp([main]))

    @property
    def module(self) -> ModuleOp:
        """The module, with the functions' names and signatures brought up to date."""
        for function in self.functions:
            function.write_interface()
        return self._module

    def clone(self) -> Self:
        """A copy of the IR that shares the store."""
        return type(self)(self.complete_module().clone(), self.store)

    def ops(self) -> list[SpecOp]:
        """All ops in order, a loop after its body, as a list that later edits leave alone."""
        shared = (op for op in self._module.body.block.ops if not op.regions)
        own = (op for function in self.functions for op in walk(function.block))
        return [*(op for op in shared if isinstance(op, SpecOp)), *own]

    def running_ops(self) -> list[SpecOp]:
        """All ops in order, except those of recipes."""
        return [op for op in self.ops() if not any(map(is_recipe, op.results))]

    @property
    def designs(self) -> list[DesignOp]:
        """The designs that the program launches on an array. They follow its functions."""
        return [op for op in self._module.body.block.ops if isinstance(op, DesignOp)]

    @property
    def state(self) -> list[StateOp]:
        return [op for op in self.shared_block.ops if isinstance(op, StateOp)]

    def add_state(self, op: StateOp) -> None:
        """Declares state ahead of all other ops, so it lies directly behind the weights in DRAM."""
        first = next(each for each in self.shared_block.ops if not isinstance(each, StateOp))
        self.shared_block.insert_op_before(op, first)

    # Inputs and outputs

    @property
    def inputs(self) -> dict[str, SSAValue]:
        return {
            self.qualified(function, name): value
            for function in self.functions
            for name, value in function.inputs.items()
        }

    @property
    def outputs(self) -> dict[str, SSAValue]:
        return {
            self.qualified(function, name): value
            for function in self.functions
            for name, value in function.outputs.items()
        }

    @property
    def aliases(self) -> dict[str, str]:
        """Further names by which users may call inputs and outputs, each with the port's own."""
        return {
            self.qualified(function, alias): self.qualified(function, port)
            for function in self.functions
            for alias, port in aliases_of(function.paths).items()
        }

    def add_input(self, name: str, type: TensorType) -> SSAValue:
        return self.functions[0].add_input(name, type)

    def retype_input(self, argument: SSAValue, type: TensorType) -> SSAValue:
        """Gives an input another type, and returns the value that now stands for it."""
        (function,) = (each for each in self.functions if each.block is argument.owner)
        return function.retype_input(argument, type)

    def set_outputs(self, outputs: Mapping[str, SSAValue]) -> None:
        """Sets the outputs. With several functions, the names must be those of `outputs`."""
        if len(self.functions) == 1:
            self.functions[0].set_outputs(outputs)
            return
        for function in self.functions:
            names = function.outputs
            function.set_outputs({each: outputs[self.qualified(function, each)] for each in names})

    def qualified(self, function: Function, name: str) -> str:
        return f"{function.name}/{name}" if len(self.functions) > 1 else name

    # What layout passes decide about the whole program

    @property
    def target(self) -> Chip | None:
        attribute = self._module.attributes.get("meshc.target")
        return attribute.data if isinstance(attribute, ChipAttr) else None

    @target.setter
    def target(self, chip: Chip | None) -> None:
        self._set_attribute("meshc.target", ChipAttr(chip) if chip else None)

    @property
    def core_array(self) -> CoreArray | None:
        """The core array of an array target, whose `target` stands for the host."""
        attribute = self._module.attributes.get("meshc.core_array")
        return attribute.data if isinstance(attribute, CoreArrayAttr) else None

    @core_array.setter
    def core_array(self, hardware: CoreArray | None) -> None:
        self._set_attribute("meshc.core_array", CoreArrayAttr(hardware) if hardware else None)

    @property
    def target_name(self) -> str:
        attribute = self._module.attributes.get("meshc.target_name")
        return attribute.data if isinstance(attribute, StringAttr) else ""

    @target_name.setter
    def target_name(self, name: str) -> None:
        self._set_attribute("meshc.target_name", StringAttr(name) if name else None)

    @property
    def submesh(self) -> Submesh:
        """The chips that run the program. There is one when nothing says otherwise."""
        attribute = self._module.attributes.get("meshc.submesh")
        return attribute.data if isinstance(attribute, SubmeshAttr) else whole(ONE_CHIP)

    @submesh.setter
    def submesh(self, submesh: Submesh) -> None:
        is_usual = submesh == whole(ONE_CHIP)
        self._set_attribute("meshc.submesh", None if is_usual else SubmeshAttr(submesh))

    @property
    def memory_plan(self) -> MemoryPlan | None:
        attribute = self._module.attributes.get("meshc.memory_plan")
        return attribute.data if isinstance(attribute, MemoryPlanAttr) else None

    @memory_plan.setter
    def memory_plan(self, plan: MemoryPlan | None) -> None:
        self._set_attribute("meshc.memory_plan", MemoryPlanAttr(plan) if plan else None)

    def _set_attribute(self, key: str, attribute: Attribute | None) -> None:
        if attribute is None:
            self._module.attributes.pop(key, None)
        else:
            self._module.attributes[key] = attribute

    # Nodes that passes merged into others

    @property
    def merged_nodes(self) -> dict[str, str]:
        """For each model node that has no op left, the node whose op now does its work."""
        living = {op.node: op.node for op in self.ops()}
        merged: dict[str, str] = {}
        # A node's heir outlived it, so it is settled by the time we get back to the node.
        for node, heir in reversed(self._heirs.items()):
            if node not in living and (survivor := living.get(heir) or merged.get(heir)):
                merged[node] = survivor
        return dict(sorted(merged.items()))

    def note_merge(self, node: str, heir: str) -> None:
        if node and node != heir:
            self._heirs.pop(node, None)
            self._heirs[node] = heir

    def complete_module(self) -> ModuleOp:
        """The module, with `merged_nodes` written into it. Attributes are too slow to update."""
        self._set_attribute("meshc.merged_nodes", None)  # It comes last, whenever it was first set.
        set_string_table(self._module, "meshc.merged_nodes", self.merged_nodes)
        return self.module

    # Edits

    def insert(self, op: Operation, before: Operation) -> None:
        """Inserts an op. Weights and their recipes go into the shared block, where all see them."""
        assert before.parent is not None
        if before.parent is self.shared_block or not _is_constant(op):
            before.parent.insert_op_before(op, before)
            return

        outermost = ancestor_in(self.shared_block, before)
        anchor = self.main if isinstance(outermost, FuncOp) else outermost
        assert anchor is not None
        for operand in op.operands:
            for part in dependencies(operand, lambda value: block_of(value) is self.shared_block):
                self.shared_block.insert_op_before(detached(part), anchor)
        self.shared_block.insert_op_before(op, anchor)

    def append(self, op: Operation, block: Block) -> None:
        """Inserts at the end of a loop's or a branch's block, with the same exception."""
        if _is_constant(op) and (region := block.parent_op()) is not None:
            self.insert(op, region)
        else:
            block.add_op(op)

    def replace_uses(self, old: SSAValue, new: SSAValue) -> None:
        """Makes every user of `old` read `new`, which may have another layout."""
        users = [use.operation for use in old.uses]
        old.replace_all_uses_with(new)
        reconsider(users)
        for function in self.functions:
            if function.terminator in users and type_of(old) != type_of(new):
                function.note_new_types()

    def replace(self, op: Operation, replacement: Operation | Sequence[SSAValue]) -> None:
        """Erases an op in favour of some values, or of an op, which is inserted if it is new."""
        if isinstance(replacement, Operation):
            if replacement.parent is None:
                self.insert(replacement, op)
            replacement = replacement.results

        for old, new in zip(op.results, replacement, strict=True):
            self.replace_uses(old, new)
        self.erase(op)

    def erase(self, op: Operation) -> None:
        """Removes an op whose results nothing uses."""
        (op.parent or self.block).erase_op(op)

    # Checks

    def verify(self) -> None:
        """Raises a MeshcError, led by the node's name, for the first op that breaks a rule."""
        self._check_interface()
        designs = self._verified_designs()
        verify_blocks(self.module)

        submesh = self.submesh
        is_placed = self.target is not None or submesh.mesh != ONE_CHIP
        for op in self.ops():
            try:
                if op.name.startswith("array."):
                    self._check_array_op(op, designs)
                if is_placed:
                    check_against(op, submesh)
            except VerifyError as error:
                raise MeshcError(f"{op.node or op.name}: {error}") from error

    def _verified_designs(self) -> dict[str, DesignOp]:
        designs: dict[str, DesignOp] = {}
        for design in self.designs:
            try:
                design.verify()
                verify_structure(design, set())
                if designs.setdefault(design.symbol, design) is not design:
                    raise VerifyError(f"two designs are called '{design.symbol}'; rename one")
            except (VerifyError, DiagnosticException) as error:
                raise MeshcError(f"{design.node or design.name}: {error}") from error
        return designs

    def _check_array_op(self, op: SpecOp, designs: Mapping[str, DesignOp]) -> None:
        if "compile_time" in op.definition.traits:
            raise VerifyError(f"{op.name} belongs to a design, which follows the function")
        if self.target is not None and self.core_array is None:
            raise VerifyError(
                f"{op.name} needs an array, which {self.target_name} is not; try npu1"
            )
        if isinstance(op, LaunchOp):
            if op.design not in designs:
                raise VerifyError(f"there is no array.design '{op.design}'")
            verify_launch(op, designs[op.design])

    def _check_interface(self) -> None:
        for name, value in [*self.inputs.items(), *self.outputs.items()]:
            try:
                type_of(value)
            except VerifyError as error:
                raise MeshcError(f"{name}: {error}") from error


def _is_constant(op: Operation) -> bool:
    return isinstance(op, WeightOp) or any(map(is_recipe, op.results))
