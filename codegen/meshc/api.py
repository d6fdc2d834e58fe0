"""Compiles a model and loads it into this process."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from meshc.custom import NO_CUSTOM_OPS, CustomOps, load_custom_ops
from meshc.emitting import lay_out, lower_with_notes, name_of, write_flatbuffer
from meshc.errors import MeshcError, did_you_mean
from meshc.execution import CompiledModel, Mode, check_threads, load_library
from meshc.execution.declared import ModelWithDeclaredState
from meshc.execution.torch_calls import take_torch_arguments
from meshc.file_claims import claim_input, claim_saved_plan, claiming_files
from meshc.frontends import Model
from meshc.frontends.stablehlo import Lowered, is_stablehlo
from meshc.frontends.torch import with_captures
from meshc.ir.arrays import Array
from meshc.ir.declared_state import declared_arguments
from meshc.ir.program import Program
from meshc.pipeline import Module, Options, is_flatbuffer, refuse_entry_of_module
from meshc.precision import PrecisionSource
from meshc.stepping import upload_resident
from meshc.targets import Overrides
from meshc.toolchain import BuildProgress
from meshc.writing import scratch_folder

if TYPE_CHECKING:
    from meshc.execution.trees import Trees


@claiming_files()
def compile(
    model: Model | Module,
    *,
    target: str | Path | None = None,
    set: Overrides = (),
    entry: str | None = None,
    dims: Mapping[str, int | Mapping[str, int]] | None = None,
    inputs: Any = None,
    dtype: str | None = None,
    weights: str | None = None,
    fidelity: str | None = None,
    arithmetic: str | None = None,
    accumulator: str | None = None,
    precision: PrecisionSource | None = None,
    intrinsics: str | Mapping[str, str] | None = None,
    data_tiled: bool = False,
    level: int | None = None,
    layouts: Mapping[str, str] | None = None,
    specs: str | Path | Sequence[str | Path] = (),
    mesh: str | None = None,
    submesh: str | None = None,
    parallel: str | None = None,
    topology: str | None = None,
    links: int | None = None,
    state: str | Sequence[str] | Mapping[str, str] | None = None,
    resident: str | Sequence[str] = (),
    parameters: Mapping[str, Any] | None = None,
    trips: str | Mapping[str, int] | None = None,
    plan: str | Path | None = None,
    save_plan: str | Path | None = None,
    allow_pickle: bool = False,
    checked: bool = False,
    lanes: bool = False,
    dry_run: bool = False,
    threads: int | None = None,
) -> CompiledModel:
    """Compiles a model and loads it onto an emulated device in this process.

    No C++ is compiled for the model; the runtime is built once and then cached.

    Args:
        model: Anything that `meshc compile` takes, an `onnx.ModelProto`, a JAX `Lowered`, a
            `torch.nn.Module` with `inputs`, an `ExportedProgram`, or a .mfb file. A dict of models
            gives a function for each, with shared weights and state.
        target: A name that `meshc targets` lists, or a YAML file. The default is n150.
        set: Other values for keys of the target, as in {"chip.dram_bank_gb_per_s": 48}.
        entry: The function to take from an .mlir file.
        dims: The size of each symbolic dimension. With several functions, {"decode": {"n": 1}}
            or {"decode/n": 1} is for one of them, here and in `inputs`.
        inputs: Sample inputs, whose shapes bind the dimensions that `dims` leaves open. If an
            input's value decides a shape or a branch, the program takes only that value. Those
            that are resident are uploaded at once. For PyTorch, a tuple gives them by position.
        dtype: The device's number format, such as "bf16" or "bfp8". The default is the model's own.
        weights: The format of the weights of products alone.
        fidelity: The multiplier's precision, from "lofi" to "hifi4". The default is exact.
        arithmetic: "silicon" sums products bit for bit as Tenstorrent's chips do.
        accumulator: The chip's accumulator, "f32" by default. "bf16" implies silicon arithmetic.
        precision: Formats and fidelities by node: a precision file, a dict of the same form, or
            the recipe "performance" or "accuracy".
        intrinsics: Forces a matrix intrinsic on every product that it can run, or one by node.
        data_tiled: Packs weights in the order in which an intrinsic's lanes read them.
        level: The optimisation level, as in -O1. The default is the highest.
        layouts: Forces the layout or format of nodes, as in {"fc1": "l1:block_sharded:4x4"}.
        specs: Spec files with your own ops, whose C++ is compiled once and then cached.
        mesh: The part of the target's mesh to use, as in "2x4", or "2x4@4,0" with an offset.
        submesh: Runs a copy of the model on each stamp of this shape, and splits the batch.
        parallel: How to split a model without annotations: "data", "tensor" or, by default, "auto".
        topology: Forces collectives into a "ring" or a "line".
        links: Makes collectives use only so many of the links between two chips.
        state: For each input that stays on the device, the output that overwrites it there. A `*`
            stands for the same text in both, as in {"past.*": "present.*"}.
        resident: Patterns for the inputs that stay on the device unchanged, like weights.
        parameters: Values for inputs that become weights, which are laid out at compile time.
        trips: What the planners assume where data decides: a loop's trips, or 0 or 1 for a branch.
        plan: A plan file to follow. What it leaves out is planned as usual.
        save_plan: Where to write the plan that was followed, as YAML.
        allow_pickle: Loads the weights that a .pt2 file holds as pickles, which can run any code.
        checked: Copies every transfer, poisons padding and checks every access.
        lanes: Runs matrix intrinsics lane by lane, in place of the tile kernels.
        dry_run: A call then takes no inputs and gives no outputs, but fills `stats`. It reads no
            weights, so a module may be on the meta device.
        threads: How many host threads emulate the cores. The default is one per processor.

    Raises:
        MeshcError: The model or an option cannot be used.
    """
    claim_saved_plan(save_plan, plan)
    refuse_entry_of_module(model, entry)
    model, options = options_for(
        model,
        target=target,
        set=set,
        entry=entry,
        dims=dims,
        inputs=inputs,
        dtype=dtype,
        weights=weights,
        fidelity=fidelity,
        arithmetic=arithmetic,
        accumulator=accumulator,
        precision=precision,
        intrinsics=intrinsics,
        data_tiled=data_tiled,
        level=level,
        layouts=layouts,
        specs=specs,
        mesh=mesh,
        submesh=submesh,
        parallel=parallel,
        topology=topology,
        links=links,
        state=state,
        resident=resident,
        parameters=parameters,
        trips=trips,
        plan=plan,
        save_plan=save_plan,
        allow_pickle=allow_pickle,
    )
    program = load(model, options, checked=checked, lanes=lanes, dry_run=dry_run, threads=threads)
    take_torch_arguments(program, model)
    if not dry_run:
        upload_resident(program, options.sample_inputs)
    return program


def options_for(model: Model | Module, **keywords: Any) -> tuple[Model | Module, Options]:
    """As `options_of`, with the keywords that are about a model. PyTorch's comes back captured."""
    inputs, allow_pickle, dims, parameters = (
        keywords.pop(name, None) for name in ("inputs", "allow_pickle", "dims", "parameters")
    )
    options = options_of(**keywords)
    model, inputs = with_captures(model, inputs, allow_pickle=bool(allow_pickle))
    return model, replace(
        options,
        dims=_by_function(model, dims or {}),
        sample_inputs=_samples(model, _by_function(model, inputs or {})),
        parameters=_samples(model, parameters or {}),
    )


def options_of(**keywords: Any) -> Options:
    """Turns keywords of `compile` into options. None stands for the default."""
    known = signature(compile).parameters.keys() & {*Options.__dataclass_fields__, "specs"}
    if unknown := sorted(keywords.keys() - known):
        raise MeshcError(f"there is no option '{unknown[0]}'{did_you_mean(unknown[0], known)}")

    given = {name: value for name, value in keywords.items() if value is not None}
    converted: dict[str, Any] = {
        "target": given.pop("target", "") or Options.target,
        "set": given.pop("set", ()) or (),
        "layouts": given.pop("layouts", ()) or (),
        "custom_ops": load_custom_ops(given.pop("specs", ())),
    }
    for name in ("intrinsics", "state", "resident", "trips"):
        converted[name] = _as_requests(given.pop(name, ()) or ())
    return Options(**given, **converted)


def load(
    model: Model | Module,
    options: Options,
    *,
    checked: bool = False,
    lanes: bool = False,
    dry_run: bool = False,
    threads: int | None = None,
    progress: BuildProgress | None = None,
) -> CompiledModel:
    """Compiles a model unless it is a flatbuffer already, and loads it."""
    check_threads(threads)
    mode = Mode.DRY_RUN if dry_run else Mode.of(checked=checked, lanes=lanes)

    if isinstance(model, str | Path) and is_flatbuffer(model):
        if replace(options, sample_inputs={}, entry=None, custom_ops=NO_CUSTOM_OPS) != Options():
            raise MeshcError(
                f"{model} is compiled already, so its target, dimensions, state and layouts are "
                "fixed; leave those options out, or give the model that it was compiled from"
            )
        _claim_flatbuffer(Path(model))
        load_library(progress)
        return CompiledModel(Path(model), threads=threads, mode=mode, custom_ops=options.custom_ops)

    program = lower_with_notes(model, options)
    load_library(progress)
    return load_lowered(
        program,
        name_of(model),
        threads=threads,
        mode=mode,
        custom_ops=options.custom_ops,
        trees=_trees_of(model, program),
    )


def load_lowered(
    program: Program,
    name: str,
    *,
    threads: int | None = None,
    mode: Mode = Mode.NORMAL,
    custom_ops: CustomOps = NO_CUSTOM_OPS,
    trees: Mapping[str, "Trees"] = {},
) -> CompiledModel:
    """The files are removed at once. The weights live on, mapped, until the model is closed."""
    laid_out = lay_out(program, custom_ops)
    with scratch_folder("the weights") as folder:
        write_flatbuffer(laid_out, name, folder, with_weights=mode != Mode.DRY_RUN)
        return _opener(program)(
            folder / "model.mfb",
            threads=threads,
            mode=mode,
            custom_ops=laid_out.custom_ops,
            trees=trees,
        )


def _opener(program: Program) -> Callable[..., CompiledModel]:
    arguments = declared_arguments(program.functions[0]) if len(program.functions) == 1 else []
    return partial(ModelWithDeclaredState, arguments=arguments) if arguments else CompiledModel


def _samples(model: Model | Module, inputs: Mapping[str, Any]) -> dict[str, Array]:
    """A pytree gives a sample for each of its leaves."""
    models = model.values() if isinstance(model, Mapping) else [model]
    has_trees = not all(isinstance(value, np.ndarray) for value in inputs.values())
    if has_trees and any(map(is_stablehlo, models)):
        from meshc.execution.trees import leaves_by_path

        inputs = leaves_by_path(inputs)
    return {name: np.asarray(value) for name, value in inputs.items()}


def _trees_of(model: Model | Module, program: Program) -> dict[str, "Trees"]:
    trees = {}
    for function in program.functions:
        source = model[function.name] if isinstance(model, Mapping) else model
        lowered = source if isinstance(source, Lowered) else None
        if lowered or function.paths:
            from meshc.execution.trees import Trees

            trees[function.name] = Trees(function.paths, lowered)
    return trees


def _claim_flatbuffer(path: Path) -> None:
    """With the files beside it that it needs, although a dry run may not read them."""
    for file in (path, path.parent / "weights.bin", *path.parent.glob("custom-ops-*.so")):
        claim_input(file)


def _by_function(model: Model | Module, values: Mapping[str, Any]) -> dict[str, Any]:
    """Spells {FUNCTION: {NAME: value}} as the command line does, FUNCTION/NAME."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(model, Mapping) and key in model and isinstance(value, Mapping):
            flat |= {f"{key}/{name}": each for name, each in value.items()}
        else:
            flat[key] = value
    return flat


def _as_requests(given: str | Sequence[str] | Mapping[str, object]) -> tuple[str, ...]:
    """As the command line spells them."""
    if isinstance(given, str):
        return (given,)
    if not isinstance(given, Mapping):
        return tuple(given)
    return tuple(f"{name}={value}" for name, value in given.items())
