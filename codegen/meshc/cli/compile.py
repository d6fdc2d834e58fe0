"""`meshc compile`."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

from meshc.cli.checkpoints import Sizes, checkpoint_of, size_options
from meshc.cli.models import model_argument
from meshc.cli.options import model_options

if TYPE_CHECKING:
    from meshc.frontends import Model
    from meshc.pipeline import Module, Options


@click.command("compile")
@model_argument
@click.option(
    "-o",
    "--output",
    "folder",
    metavar="DIR",
    required=True,
    type=click.Path(path_type=Path),
    help="The folder to write. Files in it that meshc did not write are left alone.",
)
@click.option(
    "--emit",
    type=click.Choice(["cpp", "flatbuffer", "ir"], case_sensitive=False),
    default="cpp",
    show_default=True,
    help="A C++ program, a flatbuffer with its runner, or the IR after the last pass.",
)
@click.option("--no-build", is_flag=True, help="Leave out the executable.")
@click.option("--mpi", is_flag=True, help="Let `mpiexec -n P` spread the chips over P processes.")
@size_options()
@model_options
def command(
    model: str | dict[str, str],
    folder: Path,
    emit: str,
    no_build: bool,
    mpi: bool,
    sizes: Sizes,
    options: Options,
) -> None:
    """Compile MODEL into a standalone C++ program, and build it.

    MODEL is an .onnx file, hf:OWNER/REPO[@REVISION][/PATH] for one on the Hugging Face hub, or a
    StableHLO .mlir file. Several, each as NAME=MODEL, become functions that share their weights
    and state. A checkpoint becomes a program that generates token ids from token ids.
    """
    if (checkpoint := checkpoint_of(model, sizes)) is None:
        _write(model, folder, emit, no_build, mpi, options)
        return

    from meshc.decoding import decoder_options, explaining_fit
    from meshc.frontends.checkpoint import DecoderModel

    decoder = DecoderModel.of(checkpoint, **sizes)
    options = decoder_options(decoder, options)
    with explaining_fit(decoder, options):
        _write(decoder, folder, emit, no_build, mpi, options)


def _write(
    model: Model | Module, folder: Path, emit: str, no_build: bool, mpi: bool, options: Options
) -> None:
    from meshc.cli.progress import ProgressBar
    from meshc.emitting import compile_to_cpp, compile_to_flatbuffer, compile_to_ir
    from meshc.frontends.checkpoint import DecoderModel
    from meshc.pipeline import refuse_entry_of_module
    from meshc.toolchain import find_mpi

    refuse_entry_of_module(model, options.entry)
    launcher = f"{shlex.quote(find_mpi().launcher)} -n 2 " if mpi and not no_build else ""

    is_decoder = isinstance(model, DecoderModel)
    entry = " --entry NAME" if is_decoder or (isinstance(model, dict) and len(model) > 1) else ""

    def path(name: str) -> str:
        return shlex.quote(f"{click.format_filename(folder)}/{name}".removesuffix("/"))

    if emit == "ir":
        program = compile_to_ir(model, folder, options)
        hint = f"Read {path('model.mlir')}"
    elif emit == "flatbuffer":
        progress = ProgressBar()
        program = compile_to_flatbuffer(
            model, folder, options, build=not no_build, mpi=mpi, progress=progress
        )
        if no_build:
            hint = f"Run it: meshc run {path('model.mfb')}{entry} --inputs X --outputs Y.npz"
        else:
            runner = f"{launcher}{path('meshc-run')} {path('model.mfb')}"
            hint = f"Run it: {runner}{entry} --inputs DIR --outputs DIR"
    else:
        program = compile_to_cpp(
            model, folder, options, build=not no_build, mpi=mpi, progress=ProgressBar()
        )
        build = f"build it: cmake -S {path('')} -B BUILD && cmake --build BUILD --parallel"
        flags = " --tokens ID,ID,..." if is_decoder else f"{entry} --inputs DIR --outputs DIR"
        run = f"run it: {launcher}{path('model')}{flags}"
        hint = f"Read {path('model.cpp')}, or {build if no_build else run}"

    banks = len(program.chip.dram_banks)
    weight_bytes, state_bytes = program.plan.weight_bytes * banks, program.plan.state_bytes * banks
    state = f" and {state_bytes / 2**20:,.1f} MiB of state" if state_bytes else ""
    click.echo(
        f"Compiled for {program.target}: {weight_bytes / 2**20:,.1f} MiB of weights{state} "
        f"in DRAM, {program.plan.l1_peak_bytes / 2**10:,.0f} KiB of L1 in the fullest core\n{hint}"
    )
