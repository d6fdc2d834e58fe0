"""Ops whose results have as many elements as the data decides. The compiler works them out."""

import numpy as np

from meshc.frontends.common.dtypes import I64
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.onnx.node import Node, lowers
from meshc.ir.arrays import Array

_ROLE = "the size of its result"


@lowers("Unique")
def unique(node: Node) -> tuple[Tensor, ...]:
    x, axis = node[0], node.setting("axis")
    values = node.surroundings.static(x, _ROLE)
    values, axis = (values.ravel(), 0) if axis is None else (values, x.axis(axis))

    sortable = values.astype(np.float32) if values.dtype.kind == "V" else values
    _, firsts, inverse, counts = np.unique(sortable, True, True, True, axis)
    order = np.arange(len(firsts)) if node.flag("sorted") else np.argsort(firsts)
    positions = firsts[order], np.argsort(order)[inverse.ravel()], counts[order]
    found = node.constant(values.take(firsts[order], axis), x.dtype)
    return found, *(node.constant(each, I64) for each in positions)


@lowers("NonMaxSuppression")
def non_max_suppression(node: Node) -> Tensor:
    if node[1].rank != 3 or node[0].shape != (node[1].shape[0], node[1].shape[2], 4):
        raise ValueError("boxes must be [batch, boxes, 4], and scores [batch, classes, boxes]")

    most, limit = node.integer("max_output_boxes_per_class", 0), node.real("iou_threshold", 0)
    if not 0 <= limit <= 1:
        raise ValueError(f"iou_threshold is {limit}, and not from 0 to 1")
    least = node.setting("score_threshold")

    boxes, scores = (node.surroundings.static(node[index], _ROLE) for index in (0, 1))
    first, second = boxes[..., :2], boxes[..., 2:]
    if node.flag("center_point_box"):
        first, second = first - second / 2, first + second / 2
    lows, highs = np.minimum(first, second), np.maximum(first, second)

    selected = []
    for image, kind in np.ndindex(*scores.shape[:2]):
        own = scores[image, kind]
        ranked = np.argsort(-own, kind="stable")
        ranked = ranked if least is None else ranked[own[ranked] > least.item()]
        kept = _without_overlaps(ranked, lows[image], highs[image], limit, most)
        selected += [(image, kind, box) for box in kept]
    return node.constant(np.reshape(selected, (-1, 3)), I64)


def _without_overlaps(
    ranked: Array, lows: Array, highs: Array, limit: float, most: int
) -> list[int]:
    """Each box that is kept removes the later ones whose IoU with it is over the limit."""
    kept: list[int] = []
    with np.errstate(all="ignore"):
        areas = (highs - lows).prod(1)
        while len(ranked) and len(kept) < most:
            best, ranked = ranked[0], ranked[1:]
            kept.append(int(best))
            sides = np.minimum(highs[best], highs[ranked]) - np.maximum(lows[best], lows[ranked])
            shared = sides.clip(0).prod(1)
            ranked = ranked[~(shared / (areas[best] + areas[ranked] - shared) > limit)]
    return kept
