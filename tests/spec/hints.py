"""Starting points for those of meshc's own ops whose last checks a random search seldom reaches."""

from dataclasses import is_dataclass, replace
from enum import Enum

from meshc.spec import lowering
from meshc.spec.types import ListType, OptionalType
from meshc_dialects import array
from meshc_dialects import meshc as ops
from meshc_dialects.support import ElementType, TensorType
from spec.sampling import Struct

TILES = ops.TileLayout(space=ops.MemorySpace.Dram)
ROWS = replace(TILES, page=ops.PageLayout.RowMajor)
ADD = ops.Chain(inputs=2, steps=(ops.Step(function="add", arguments=(0, 1)),))
WINDOW = ops.Window(
    image=(4,),
    kernel=(1,),
    strides=(1,),
    dilations=(1,),
    pad_before=(0,),
    pad_after=(0,),
    image_dilations=(1,),
)


def f32(*shape, layout=None):
    return TensorType(shape, ElementType.f32, layout)


MATMUL = {"a": f32(2, 3), "b": f32(3, 5), "extras": (), "result": f32(2, 5)}
CONV = {
    "input": f32(1, 4, 3),
    "weight": f32(3, 5),
    "extras": (),
    "window": WINDOW,
    "result": f32(1, 4, 5),
}
ATTENTION = {
    **dict.fromkeys(["query", "key", "value", "result"], f32(2, 4)),
    **dict.fromkeys(["masks", "key_masks", "query_masks", "head_masks"], ()),
    "width": 4,
}
CACHE = f32(2, 2, 5, 3)
SEQUENCES = dict.fromkeys(["users", "positions"], TensorType((2,), ElementType.i32, None))
UPDATE = SEQUENCES | {"cache": CACHE, "rows": f32(4, 6), "result": CACHE}
CACHED = SEQUENCES | {"query": f32(4, 12), "keys": CACHE, "values": CACHE, "result": f32(4, 12)}
EXPERTS = {
    "a": f32(2, 3),
    "b": f32(4, 3, 5),
    "indices": TensorType((2, 2), ElementType.i64),
    "result": f32(4, 5),
}
VIEW = {"input": f32(2, 3, layout=TILES), "shape": (3, 2), "result": f32(3, 2, layout=TILES)}

# An op, its arguments, and what it must say.
HINTS = [
    ("matmul", MATMUL, None),
    ("expert_matmul", EXPERTS, None),
    ("expert_matmul", EXPERTS | {"experts": 8}, "`first` is one number"),
    ("conv", CONV, None),
    ("attention", ATTENTION, None),
    ("attention", ATTENTION | {"band": ops.Band(queries=3, behind=0, ahead=0)}, "the band is for"),
    ("cache_update", UPDATE, None),
    ("cache_update", UPDATE | {"rows": f32(3, 6)}, "are not 2 sequences"),
    ("cache_update", UPDATE | {"rows": f32(0, 6)}, "cannot be empty"),
    ("cached_attention", CACHED, None),
    ("cached_attention", CACHED | {"query": f32(4, 9)}, "are not 2 sequences"),
    ("cached_attention", CACHED | {"query": f32(0, 12)}, "cannot be empty"),
    ("cached_attention", CACHED | {"window": -1}, "cannot be negative"),
    ("rotary", dict.fromkeys(["input", "cosines", "sines", "result"], f32(2, 32)), None),
    ("view", VIEW, "padded differently"),
    ("matmul", MATMUL | {"extras": (f32(4),), "epilogue": ADD}, "every extra must broadcast"),
    ("conv", CONV | {"extras": (f32(4),), "epilogue": ADD}, "every extra must broadcast"),
    ("conv", CONV | {"bias": f32(4)}, "the bias needs"),
    (
        "to_memory_config",
        {"input": f32(2, 3, layout=TILES), "result": f32(2, 3, layout=ROWS)},
        "must stay as they are",
    ),
]


def hints_for(sampler, op):
    """Arguments for the op's verifier."""
    _, verifier = lowering.op_procedures(op)
    defaults = {
        each.name: each.default for each in (array.OPS | ops.OPS)[op.mnemonic].definition.attributes
    }

    return [
        tuple(
            _unchecked(sampler, p.type, (defaults | given).get(p.name)) for p in verifier.parameters
        )
        for mnemonic, given, _ in HINTS
        if mnemonic == op.mnemonic
    ]


def _unchecked(sampler, type, value):
    """The opposite of `Sampler.build`."""
    match type, value:
        case _, None:
            return None
        case OptionalType(item), _:
            return _unchecked(sampler, item, value)
        case ListType(item), _:
            return tuple(_unchecked(sampler, item, each) for each in value)
        case _, Enum():
            return value.value
        case _ if is_dataclass(value):
            return _struct(sampler, type, value)
    return value


def _struct(sampler, type, value):
    if isinstance(value, TensorType):
        members = value.shape, value.element, value.layout
    else:
        type = next(each for each in sampler.definitions if each.name == value.__class__.__name__)
        members = [getattr(value, each.name) for each in sampler.definitions[type].parameters]

    pairs = zip(sampler.member_types(type), members, strict=True)
    return Struct(type, tuple(_unchecked(sampler, *pair) for pair in pairs))
