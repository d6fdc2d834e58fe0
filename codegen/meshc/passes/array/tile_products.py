"""Turns matmuls and convolutions into launches of designs, with what the host does around them."""

from dataclasses import dataclass
from itertools import count
from math import prod
from typing import ClassVar

from xdsl.dialects.func import ReturnOp
from xdsl.ir import SSAValue

from meshc.ir.builder import Builder
from meshc.ir.passes import Pass
from meshc.ir.program import Program
from meshc.ir.recipes import is_recipe
from meshc.passes.array.design_pass import core_array_of
from meshc.passes.array.operands import (
    Operands,
    conv_operands,
    in_array_types,
    matmul_operands,
    padded,
    trimmed,
    with_spare_rows,
    without_views,
)
from meshc.passes.array.pack_peel import build_design
from meshc.passes.array.tiling import Matrices, Product, Tiling, choose_tiling
from meshc.passes.graph.contractions import Contraction
from meshc.passes.graph.matching import shape_of
from meshc.passes.graph.movement import MOVEMENT_OPS
from meshc.passes.graph.rewriting import erase_unused, prepare
from meshc.passes.layout.whole_numbers import find_whole_numbers
from meshc_dialects import array
from meshc_dialects import meshc as ops
from meshc_dialects.support import ElementType, byte_size, is_float, type_of

MOST_EXTRAS = 2
"""Each takes a FIFO in every tile on its way. An epilogue with more runs on the host."""


@dataclass(frozen=True)
class TileProducts(Pass):
    """Tiles and packs each product from DRAM through memory tiles to cores, with its epilogue."""

    name: ClassVar[str] = "tile-products"

    def run(self, program: Program) -> None:
        prepare(program)
        launcher, exact = _Launcher(program), find_whole_numbers(program)

        for op in program.ops():
            if isinstance(op, Contraction) and _suits_the_array(op, exact):
                program.replace(op, [launcher.launch(op)])
        erase_unused(program, program.ops())


def _suits_the_array(op: Contraction, exact: set[SSAValue]) -> bool:
    """It has no type of 64 bits, and bf16 would ruin the positions that become angles."""
    types = [type_of(value) for value in (*op.operands[:2], op.result)]
    has_sums = isinstance(op, ops.ConvOp) or types[0].shape[-1] > 1
    makes_angles = not has_sums and not exact.isdisjoint(op.operands)
    return (
        byte_size(types[0].element) <= 4
        and all(prod(type.shape) > 0 for type in types)
        and not (makes_angles or is_recipe(op.result))
    )


class _Launcher:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.hardware = core_array_of(program)
        self.designs: dict[Product, tuple[str, Tiling]] = {}

    def launch(self, op: Contraction) -> SSAValue:
        builder, type = Builder(self.program, op, op.node), type_of(op.result)
        working = type.element if is_float(type.element) else ElementType.i32
        fuses = _fuses_epilogue(op)

        a, b = in_array_types(builder, *op.operands[:2])
        addends = [builder.cast(op.bias, working)] if op.bias else []
        addends += op.extras if fuses else ()
        operands = (
            matmul_operands(builder, a, b, addends, type.shape)
            if isinstance(op, ops.MatmulOp)
            else conv_operands(builder, op, a, b, addends)
        )

        product = _product_of(op, operands, fuses)
        result = operands.restored(self._call(builder, operands, product, working))
        if not fuses:
            return builder.emit(
                ops.FusedOp([result, *op.extras], chain=op.epilogue, element=working)
            )
        return builder.cast(result, type.element)

    def _call(
        self, builder: Builder, operands: Operands, product: Product, element: ElementType
    ) -> SSAValue:
        symbol, tiling = self._design_for(product, builder.node)
        m, n, k = tiling.padded(product)

        inputs = [operands.padded_a(m, k), padded(builder, operands.b, k, n)]
        inputs += [
            with_spare_rows(builder, value, 1 if matrices.is_row else m, n)
            for value, matrices in zip(operands.addends, product.addends, strict=True)
        ]
        launch = array.LaunchOp(
            list(map(without_views, inputs)),
            design=symbol,
            shape=(*operands.batch, m, n),
            element=element,
        )
        return trimmed(builder, builder.emit(launch), product.m, product.n)

    def _design_for(self, product: Product, node: str) -> tuple[str, Tiling]:
        if product not in self.designs:
            tiling = choose_tiling(product, self.hardware)
            sizes = "x".join(map(str, tiling.padded(product)))
            stem = f"{product.op}_{sizes}_in_{tiling.block_rows}x{tiling.block_columns}"

            taken = {design.symbol for design in self.program.designs}
            symbols = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
            symbol = next(each for each in symbols if each not in taken)

            design = build_design(symbol, product, tiling, self.hardware)
            design.node = node
            self.program.module.body.block.add_op(design)
            self.designs[product] = symbol, tiling
        return self.designs[product]


def _fuses_epilogue(op: Contraction) -> bool:
    return (
        len(op.extras) <= MOST_EXTRAS
        and all(ops.takes_formats(type_of(extra).element) for extra in op.extras)
        and all(step.function in ops.OPS for step in op.epilogue.steps)
    )


def _product_of(op: Contraction, operands: Operands, fuses: bool) -> Product:
    def stored(value: SSAValue) -> ElementType:
        element = type_of(value).element
        return ElementType.bf16 if is_float(element) else element

    addends = [
        Matrices(stored(value), shape_of(value)[:-2], is_row=shape_of(value)[-2] == 1)
        for value in operands.addends
    ]
    *b_batch, k, n = shape_of(operands.b)

    return Product(
        op=op.definition.mnemonic,
        m=operands.m,
        n=n,
        k=k,
        a=Matrices(stored(operands.b), operands.a_batch),
        b=Matrices(stored(operands.b), tuple(b_batch)),
        bias=addends.pop(0) if op.bias else None,
        extras=tuple(addends),
        epilogue=op.epilogue if fuses else ops.Chain(),
        result=Matrices(_result_element(op), operands.batch),
    )


def _result_element(op: Contraction) -> ElementType:
    """Sums that only leave the model keep all their bits. Others are the next op's bf16."""
    element = type_of(op.result).element
    if not is_float(element):
        return ElementType.i32
    return element if element == ElementType.f32 and _only_leaves(op.result) else ElementType.bf16


def _only_leaves(value: SSAValue) -> bool:
    """Whether nothing happens to a value but that it is rearranged and returned."""
    return all(
        isinstance(user := use.operation, ReturnOp)
        or (isinstance(user, MOVEMENT_OPS) and _only_leaves(user.result))
        for use in value.uses
    )
