"""Compiles a model into an output folder: C++, a flatbuffer or the IR."""

import shutil
from functools import partial
from pathlib import Path, PurePath

from meshc.backends.cpp import DecoderSetup, emit_cpp, emit_custom_ops, with_fingerprint
from meshc.backends.flatbuffer import emit_flatbuffer
from meshc.backends.laid_out import LaidOutProgram
from meshc.backends.weights_file import check_weights, write_weights
from meshc.custom import NO_CUSTOM_OPS, CustomOps
from meshc.errors import MeshcError
from meshc.frontends import Model
from meshc.frontends.checkpoint import DecoderModel
from meshc.ir.faults import reporting_faults
from meshc.ir.program import Program
from meshc.ir.provenance import note_specialised_inputs
from meshc.ir.text import write_program
from meshc.pipeline import Module, Options, lower
from meshc.resources import data_path
from meshc.toolchain import (
    LINKED_FINGERPRINT,
    BuildProgress,
    RuntimeSources,
    build_executable,
    custom_plugin,
    find_compiler,
    find_mpi,
    flatbuffer_runner,
    mpi_runner,
    runtime_library,
    staged_folder,
)


def compile_to_flatbuffer(
    model: Model | Module,
    folder: Path,
    options: Options,
    *,
    build: bool = True,
    mpi: bool = False,
    progress: BuildProgress | None = None,
) -> LaidOutProgram:
    """Writes model.mfb with its weights and its schema, and with `build` what runs it."""
    progress = progress or BuildProgress()
    found_mpi = find_mpi() if mpi and build else None

    with staged_folder(folder) as stage:
        program = lay_out(lower_with_notes(model, options), options.custom_ops)
        if mpi and program.custom_ops:
            raise MeshcError("a flatbuffer with custom ops cannot run over MPI; use --emit cpp")

        write_flatbuffer(program, name_of(model), stage)
        schema = program.custom_ops.schema or data_path("generated", "model.fbs").read_text("utf-8")
        (stage / "model.fbs").write_text(schema, encoding="utf-8")
        if build:
            plain = flatbuffer_runner(progress).executable
            shutil.copy(mpi_runner(found_mpi, progress) if found_mpi else plain, stage)
        if build and program.custom_ops:
            shutil.copy(custom_plugin(program.custom_ops, progress), stage)

    return program


def compile_to_cpp(
    model: Model | Module,
    folder: Path,
    options: Options,
    *,
    build: bool = True,
    mpi: bool = False,
    progress: BuildProgress | None = None,
) -> LaidOutProgram:
    """Writes the emitted folder, and with `build` its executable."""
    compiler = find_compiler() if build else None
    progress = progress or BuildProgress()
    found_mpi = find_mpi() if mpi and build else None
    decoder = _setup_of(model) if isinstance(model, DecoderModel) else None

    with staged_folder(folder) as stage:
        program = lay_out(lower_with_notes(model, options), options.custom_ops)
        check_weights(program)
        reporting = partial(reporting_faults, "the C++ back end")
        weights = reporting()(partial(write_weights, program, stage / "weights.bin"))
        with reporting():
            files = emit_cpp(program, name_of(model), LINKED_FINGERPRINT, mpi=mpi, decoder=decoder)
        for file, text in files.items():
            (stage / file).write_text(text, encoding="utf-8")

        sources = RuntimeSources.installed()
        sources.write(stage / "runtime")
        if program.custom_ops:
            RuntimeSources(emit_custom_ops(program.custom_ops)).write(stage / "custom")

        if compiler:
            runtime = runtime_library(sources, compiler, progress)
            fingerprint = build_executable(
                stage,
                sources,
                runtime,
                weights,
                custom_ops=program.custom_ops,
                progress=progress,
                mpi=found_mpi,
            )
        else:
            fingerprint = weights()
        text = with_fingerprint(files["model.cpp"], LINKED_FINGERPRINT, fingerprint)
        (stage / "model.cpp").write_text(text, encoding="utf-8")

    return program


def compile_to_ir(model: Model | Module, folder: Path, options: Options) -> LaidOutProgram:
    """Writes model.mlir as the last pass leaves it, with the weights that it holds beside it."""
    with staged_folder(folder) as stage:
        program = lower_with_notes(model, options)
        with reporting_faults("the IR printer"):
            write_program(program, stage / "model.mlir")
        return lay_out(program, NO_CUSTOM_OPS)


def lower_with_notes(model: Model | Module, options: Options) -> Program:
    """Lowers a model, and tells the user of inputs whose values it has fixed."""
    program = lower(model, options)
    note_specialised_inputs(program)
    return program


def lay_out(program: Program, custom_ops: CustomOps) -> LaidOutProgram:
    with reporting_faults("the back end"):
        return LaidOutProgram.of(program, custom_ops)


@reporting_faults("the flatbuffer back end")
def write_flatbuffer(
    program: LaidOutProgram, name: str, folder: Path, *, with_weights: bool = True
) -> None:
    fingerprint = write_weights(program, folder / "weights.bin") if with_weights else 0
    (folder / "model.mfb").write_bytes(emit_flatbuffer(program, name, fingerprint))


def name_of(model: Model | Module) -> str:
    if isinstance(model, DecoderModel):
        return model.checkpoint.name
    if not isinstance(model, str | Path):
        return "model"
    return PurePath(model).name.removesuffix(".onnx").removesuffix(".mlir").removesuffix(".pt2")


def _setup_of(model: DecoderModel) -> DecoderSetup:
    config, stop_tokens = model.checkpoint.config, model.checkpoint.stop_tokens
    return DecoderSetup(config.vocabulary, model.shape.context, stop_tokens, config.refills_at)
