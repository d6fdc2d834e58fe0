"""Convolution and pooling, which slide a window over an image."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from math import prod
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from meshc.cost.blocks import Blocks
from meshc.cost.patterns import (
    Batches,
    WholeMatrices,
)
from meshc.cost.tiles import Preference, Tiles
from meshc.cost.windows import UnderWindows, rereading
from meshc.cost.work import CLOSE, ROUGH, Work, step_of, vector_functions
from meshc.ir.arrays import Array
from meshc.ir.meshes import altered
from meshc.op_rules.arithmetic import accumulator, average, combined, neutral, widened
from meshc.op_rules.buffers import Demand, Steps, partial_sum_bytes, working_tile_bytes
from meshc.op_rules.contraction import Contraction
from meshc.op_rules.factors import Factor, Place, all_but
from meshc.op_rules.rule import Rule
from meshc.targets.tiles import TILE
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import ReduceKind, Schedule, Window
from meshc_dialects.support import SpecOp, ceil_div, type_of


class Conv(Contraction[ops.ConvOp]):
    step_columns = 8
    burden_per_column = 0.25

    @property
    def groups(self) -> int:
        return self.op.groups

    @property
    def is_depthwise(self) -> bool:
        """Such a convolution goes channel by channel on the vector unit, as pooling does."""
        return ops.is_depthwise(self.groups, self.shapes[0][-1], self.shapes[-1][-1])

    def evaluate(
        self, input: Array, weight: Array, bias: Array | None, extras: list[Array]
    ) -> Array:
        op = self.op
        images, positions, outputs = type_of(op.result).shape
        rows, depth, width = images * positions, input.shape[2] // op.groups, outputs // op.groups
        filters = widened(weight).reshape(prod(op.window.kernel), depth, op.groups, width)

        total = np.zeros((op.groups, rows, width), filters.dtype)
        for pixels, filter in zip(_taps(widened(input), op.window, 0), filters, strict=True):
            total += pixels.reshape(rows, op.groups, depth).swapaxes(0, 1) @ filter.swapaxes(0, 1)

        sums = total.swapaxes(0, 1).reshape(images, positions, outputs)
        return self.with_tail(sums, bias, extras)

    def product_factors(self) -> Iterator[Factor]:
        """Pixels are no factor, because neighbouring windows overlap."""
        (images, _, channels), (_, outputs), *_ = self.shapes
        tail = (None,) * len(self.tail)

        yield Factor("d0", images, (Place(0), None, *tail, Place(0)))
        if self.groups > 1:
            places = Place(2), Place(1), *tail, Place(2)
            yield Factor("groups", self.groups, places, is_in_attributes=True)
        else:
            rows = Place(0, prod(self.op.window.kernel))
            yield Factor("n", outputs, (None, Place(1), *tail, Place(2)))
            yield Factor("k", channels, (Place(2), rows, *tail, None), ReduceKind.Sum)

    def on_pieces(self, operands: Sequence[SSAValue], factor: Factor, size: int) -> SpecOp:
        if factor.is_in_attributes:
            return altered(self.op, operands, groups=size)
        return super().on_pieces(operands, factor, size)

    @property
    def mma_operands(self) -> int:
        return 0 if self.is_depthwise else 2

    def preference(self) -> Preference:
        usual = super().preference()
        if prod(self.op.window.kernel) == 1:
            return usual
        if self.is_depthwise:
            return Preference(per_column=1.0)
        return replace(usual, per_row=2.0, least_columns=2)

    def demand(self, steps: Steps) -> Demand:
        op, demand = self.op, super().demand(steps)
        if self.is_depthwise:
            demand.wanted[:2] = _tile_rows_under(op.window, op.input, 1), self.tiles[1].rows
            return demand

        demand.wanted[0] = _tile_rows_under(op.window, op.input, steps.rows) * self.tiles[0].columns
        demand.needed[1] = steps.depth * steps.columns
        patches = steps.depth * working_tile_bytes(op)
        demand.scratch_bytes = steps.rows * (patches + steps.columns * partial_sum_bytes(op))
        return demand

    def own_work(self, schedule: Schedule, blocks: Blocks) -> Work:
        return self._depthwise_work(schedule) if self.is_depthwise else self._dense_work(schedule)

    def _dense_work(self, schedule: Schedule) -> Work:
        op, slots, times = self.op, schedule.buffers[0], 1.0
        if thrashes := _lacks_room(self, schedule):
            rows, step = self.block(schedule)[0], (schedule.step_rows, schedule.step_depth)
            times = rereading(op.window, self.tiles[0], op.groups, rows, step, slots)
        image = UnderWindows(op.window, op.groups, schedule.step_columns, slots, times)

        work, outputs = self.work_with(image, schedule), self.result.width // op.groups
        windows = self.block(schedule)[0] * self.tiles[1].rows
        work = replace(work, functions=(*work.functions, ("tilize", windows)))
        if op.groups == 1 or outputs % TILE == 0:
            return replace(work, relative_error=ROUGH if thrashes or image.density < 1 else CLOSE)

        # Where groups share a tile, it is computed for each of them.
        shares = ceil_div(min(TILE, self.result.width), outputs) + bool(TILE % outputs)
        return replace(work, products=shares * work.products, relative_error=ROUGH)

    def _depthwise_work(self, schedule: Schedule) -> Work:
        work = _by_channels(self, self.op.window, schedule)
        tail = self.stretched(schedule, 2, (self.block(schedule)[0], 1))
        epilogue = self.area(schedule) * len(self.op.epilogue.steps)
        return replace(
            work,
            patterns=(*work.patterns, WholeMatrices(Batches(()), None), *tail),
            vector_passes=work.vector_passes + epilogue,
            functions=vector_functions(self.op.epilogue, self.area(schedule), follows_product=True),
        )


class Pool(Rule[ops.PoolOp]):
    def evaluate(self, input: Array) -> Array:
        op = self.op

        def fold(ufunc: np.ufunc, pixels: Array) -> Array:
            return reduce(ufunc, _taps(pixels, op.window, neutral(op.kind, input)))

        total = combined(op.kind, fold, accumulator(input))
        if op.kind != ops.ReduceKind.Mean:
            return total

        real_pixels = np.ones((1, input.shape[1], 1), np.int64)
        return average(total, sum(_taps(real_pixels, op.window, 0)))

    def own_factors(self) -> Iterable[Factor]:
        return all_but(self.shapes, 1)

    @property
    def extremes_from(self) -> Sequence[SSAValue]:
        """Where a whole window is masked, so is its sum or its maximum."""
        return self.op.operands

    def demand(self, steps: Steps) -> Demand:
        demand = super().demand(steps)
        demand.wanted[0] = _tile_rows_under(self.op.window, self.op.input, 1)
        return demand

    def own_work(self, schedule: Schedule, blocks: Blocks) -> Work:
        return _by_channels(self, self.op.window, schedule)


def _by_channels(rule: Rule[Any], window: Window, schedule: Schedule) -> Work:
    """The work on an image of which each channel of the result reads only its own."""
    taps, times = prod(window.kernel), 1.0
    if thrashes := _lacks_room(rule, schedule):
        column, rows = replace(rule.tiles[0], width=1), rule.block(schedule)[0]
        times = rereading(window, column, 1, rows, (1, taps), schedule.buffers[0], in_bands=True)
    return Work(
        patterns=(UnderWindows(window, times=times),),
        vector_passes=rule.area(schedule) * taps,
        relative_error=ROUGH if thrashes else CLOSE,
    )


def _lacks_room(rule: Rule[Any], schedule: Schedule) -> bool:
    """Whether the image's buffer is too small for the windows of one step."""
    steps = Steps(*step_of(schedule))
    return schedule.buffers[0] < rule.demand(steps).wanted[0]


def _tile_rows_under(window: Window, image: SSAValue, result_tile_rows: int) -> int:
    """The most tile rows of an image that the windows of some neighbouring results touch."""
    pixels, positions = prod(window.image), prod(ops.window_positions(window))
    travel = ceil_div(result_tile_rows * TILE * pixels, max(1, positions))
    reach = sum(
        (kernel - 1 + stride - 1) * dilation * prod(window.image[axis + 1 :])
        for axis, (kernel, stride, dilation) in enumerate(
            zip(window.kernel, window.strides, window.dilations, strict=True)
        )
    )
    straddled = 1 if reach else 0
    return max(1, min(ceil_div(travel + reach, TILE) + straddled, Tiles.of(image).rows))


def _taps(input: Array, window: ops.Window, padding: float) -> Iterator[Array]:
    """For each tap of the kernel, the [images, positions, channels] that lie under it."""
    images, pixel_count, channels = input.shape
    padded = np.concatenate([input, np.full((images, 1, channels), padding, input.dtype)], axis=1)

    for tap in np.ndindex(*window.kernel):
        pixels, real = np.zeros((), np.int64), np.ones((), np.bool_)
        for axis, count in enumerate(ops.window_positions(window)):
            start = tap[axis] * window.dilations[axis] - window.pad_before[axis]
            spread = start + np.arange(count) * window.strides[axis]
            at, between = np.divmod(spread, window.image_dilations[axis])

            pixels = pixels[..., None] * window.image[axis] + at
            real = real[..., None] & (between == 0) & (at >= 0) & (at < window.image[axis])
        yield padded[:, np.where(real, pixels, pixel_count).ravel()]
