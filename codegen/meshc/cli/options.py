"""The options that all commands which compile a model have in common."""

import json
from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from meshc.cli.output_files import claim_outputs
from meshc.errors import MeshcError

if TYPE_CHECKING:
    from meshc.execution import CompiledModel

spec_option = click.option(
    "--spec",
    "specs",
    metavar="FILE",
    multiple=True,
    type=click.Path(path_type=Path),
    help="A spec file with your own ops. Repeatable.",
)

_GRAPH_OPTIONS = (
    click.option(
        "--dim",
        "dims",
        metavar="NAME=N",
        multiple=True,
        help="Bind a symbolic dimension, or with FUNCTION/NAME that of one function. Repeatable.",
    ),
    click.option(
        "--inputs",
        metavar="X",
        type=click.Path(path_type=Path),
        help="An .npz file or a folder of .npy files, whose shapes bind the dimensions. "
        "A value that decides a shape or a branch is fixed in the program.",
    ),
    click.option(
        "--entry",
        metavar="NAME",
        help="Pick a function of an .mlir file, or the one to run of a program that has several.",
    ),
    click.option(
        "--state",
        metavar="INPUT=OUTPUT",
        multiple=True,
        help="Keep an input on the device, where this output overwrites it. "
        "'past.*=present.*' pairs many. Repeatable.",
    ),
    click.option(
        "--resident",
        metavar="PATTERN",
        multiple=True,
        help="Keep these inputs on the device, like weights. Repeatable.",
    ),
    click.option(
        "--trips",
        metavar="NODE=N",
        multiple=True,
        help="What a dry run assumes where data decides: a loop's trips, or 0 or 1 for a branch. "
        "Repeatable.",
    ),
    click.option(
        "--parameters",
        metavar="X",
        type=click.Path(path_type=Path),
        help="An .npz file or a folder of .npy files, with values for inputs that become weights.",
    ),
    spec_option,
    click.option(
        "--allow-pickle",
        is_flag=True,
        help="Load the weights that a .pt2 file holds as pickles, which can run any code.",
    ),
    click.option(
        "--submesh",
        metavar="RxC",
        help="Stamp copies of the model over the mesh, and split the batch among them.",
    ),
)

_TARGET_OPTIONS = (
    click.option(
        "--target",
        metavar="NAME|FILE",
        default="n150",
        show_default=True,
        help="A name that `meshc targets` lists, or a YAML file.",
    ),
    click.option(
        "--set",
        metavar="KEY=VALUE",
        multiple=True,
        help="Change one value of the target, as in chip.dram_bank_gb_per_s=48. Repeatable.",
    ),
    click.option(
        "--dtype",
        metavar="FORMAT",
        help="The device's number format, such as bf16, f16 or bfp8.  [default: the model's own]",
    ),
    click.option(
        "--weights",
        metavar="FORMAT",
        help="The number format of the weights of products alone.  [default: as --dtype]",
    ),
    click.option(
        "--fidelity",
        metavar="lofi|hifi2|hifi3|hifi4",
        help="The multiplier's precision.  [default: exact]",
    ),
    click.option(
        "--arithmetic",
        metavar="ideal|silicon",
        help="Sum products in f32, or bit for bit as Tenstorrent's chips do.  [default: ideal]",
    ),
    click.option(
        "--accumulator",
        metavar="f32|bf16",
        help="The chip's accumulator; bf16 implies --arithmetic silicon.  [default: f32]",
    ),
    click.option(
        "--precision",
        metavar="FILE|performance|accuracy",
        help="Formats and fidelities by node, from a YAML file or one of Tenstorrent's recipes.",
    ),
    click.option(
        "--intrinsic",
        "intrinsics",
        metavar="[NODE=]NAME",
        multiple=True,
        help="Force a matrix intrinsic that `meshc mma` lists. Repeatable.",
    ),
    click.option(
        "--data-tiled",
        is_flag=True,
        help="Pack weights in the order in which an intrinsic's lanes read them.",
    ),
    click.option(
        "-O",
        "level",
        metavar="LEVEL",
        type=int,
        help="-O0 keeps all tensors in DRAM, -O1 shards them in L1 by a rule, and -O2 plans them "
        "by estimated time.  [default: 2]",
    ),
    click.option(
        "--layout",
        "layouts",
        metavar="NODE=SPEC",
        multiple=True,
        help="Force a node's layout, as in fc1=l1:block_sharded:4x4. Repeatable.",
    ),
    click.option(
        "--plan",
        metavar="FILE",
        type=click.Path(path_type=Path),
        help="Follow a saved or edited plan. What it leaves out is planned as usual.",
    ),
    click.option(
        "--save-plan",
        metavar="FILE",
        type=click.Path(path_type=Path, dir_okay=False),
        help="Write the plan as YAML, with what each choice beat.",
    ),
    click.option(
        "--mesh",
        metavar="RxC[@ROW,COLUMN]",
        help="Use this part of the target's mesh of chips, as in 2x4@4,0.  [default: all of it]",
    ),
    click.option(
        "--parallel",
        metavar="data|tensor|auto",
        help="How to split a model without annotations over the chips.  "
        "[default: auto; for a checkpoint, tensor]",
    ),
    click.option(
        "--topology",
        metavar="ring|line",
        help="Force how collectives pass data on.  [default: a ring where the links close one]",
    ),
    click.option(
        "--links",
        metavar="N",
        type=int,
        help="Let collectives use N of the links between two chips.  [default: all]",
    ),
)


def device_options(function: Callable[..., None]) -> Callable[..., None]:
    """Gives a command that runs a model the arguments `checked`, `lanes` and `threads`."""
    checked = click.option(
        "--checked", is_flag=True, help="Copy every transfer, poison padding and check bounds."
    )
    lanes = click.option("--lanes", is_flag=True, help="Run matrix intrinsics lane by lane.")
    threads = click.option(
        "--threads",
        metavar="N",
        type=int,
        help="Emulate the cores on N host threads.  [default: one per processor]",
    )
    return checked(lanes(threads(function)))


def record_options(function: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the arguments `stats` and `trace`, for `write_records`."""
    file = click.Path(path_type=Path, dir_okay=False)
    stats = click.option(
        "--stats", metavar="FILE", type=file, help="Write the device's counters as JSON."
    )
    trace = click.option(
        "--trace", metavar="FILE", type=file, help="Write the estimated timeline, for Perfetto."
    )
    return stats(trace(function))


def write_records(
    program: "CompiledModel", statistics: dict[str, Any], stats: Path | None, trace: Path | None
) -> None:
    from meshc.writing import replacing

    if stats:
        with replacing(stats) as file:
            file.write(json.dumps(statistics, indent=2).encode() + b"\n")
    if trace:
        with replacing(trace) as file:
            file.write(program.trace().encode())


def model_options(function: Callable[..., None]) -> Callable[..., None]:
    """Gives a command these options, which it receives together as `options`."""
    return _with_options(function, (*_GRAPH_OPTIONS, *_TARGET_OPTIONS))


def target_options(function: Callable[..., None]) -> Callable[..., None]:
    """The same, without those that a checkpoint has no use for."""
    return _with_options(function, _TARGET_OPTIONS)


def _with_options(function: Callable[..., None], chosen: Sequence[Any]) -> Callable[..., None]:
    @wraps(function)
    def with_options(
        *,
        dims: tuple[str, ...] = (),
        inputs: Path | None = None,
        parameters: Path | None = None,
        specs: tuple[Path, ...] = (),
        **values: Any,
    ) -> None:
        sizes = _parse_dims(dims)
        claim_outputs()

        from meshc.cli.progress import PlanningProgress
        from meshc.custom import load_custom_ops
        from meshc.pipeline import Options
        from meshc.tensor_files import read_tensors

        options = Options(
            dims=sizes,
            progress=PlanningProgress(),
            custom_ops=load_custom_ops(specs),
            sample_inputs=read_tensors(inputs) if inputs else {},
            parameters=read_tensors(parameters) if parameters else {},
            **{name: values.pop(name) for name in Options.__dataclass_fields__.keys() & values},
        )
        function(options=options, **values)

    command: Callable[..., None] = with_options
    for option in reversed(chosen):
        command = option(command)
    return command


def _parse_dims(bindings: tuple[str, ...]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for binding in bindings:
        name, _, digits = (part.strip() for part in binding.rpartition("="))
        if not name or not digits.isdecimal() or len(digits) > 18:
            raise MeshcError(
                f"--dim {binding}: give a name and a size, such as --dim batch_size=1, "
                "and repeat the option for each dimension"
            )
        if sizes.setdefault(name, int(digits)) != int(digits):
            raise MeshcError(f"--dim {name} is both {sizes[name]} and {digits}; give only one")
    return sizes
