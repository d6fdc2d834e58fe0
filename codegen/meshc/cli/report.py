"""`meshc report`."""

from __future__ import annotations

import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from meshc.cli.checkpoints import Sizes, checkpoint_of, size_options
from meshc.cli.models import model_argument
from meshc.cli.options import model_options, record_options, write_records

if TYPE_CHECKING:
    from meshc.pipeline import Options
    from meshc.plans import Plan

_OUTPUTS = ("output", "stats", "trace", "save_plan")


@click.command("report", short_help="Report a model's memory, traffic and estimated time.")
@model_argument
@click.option(
    "-o",
    "--output",
    metavar="FILE.html",
    type=click.Path(path_type=Path, dir_okay=False),
    help="The page to write.",
)
@click.option(
    "--ignore-donation", is_flag=True, help="Do not take JAX's donated arguments as state."
)
@size_options()
@record_options
@model_options
def command(
    model: str | dict[str, str],
    output: Path | None,
    ignore_donation: bool,
    sizes: Sizes,
    stats: Path | None,
    trace: Path | None,
    options: Options,
) -> None:
    """Report MODEL's memory, traffic, plan and estimated time on the target.

    This is a dry run, which needs neither inputs nor the values of the weights. MODEL is anything
    that `meshc compile` takes, or a .mfb file that it wrote. JAX's donated arguments are taken as
    state.

    A checkpoint needs only its config.json. Its report adds the time to the first token, tokens/s
    and the largest context that fits, and shows the ops of a step, or with `--entry prefill` those
    of the prompt's last chunk.
    """
    from meshc.api import load
    from meshc.cli.progress import ProgressBar
    from meshc.decoding import estimate_decoder, survey_phases
    from meshc.frontends.checkpoint import DecoderModel
    from meshc.pipeline import is_flatbuffer
    from meshc.report import Invocation, ScopeSurvey, StateSurvey, render_page, summarise, title_of
    from meshc.stepping import entry_of
    from meshc.targets import load_target
    from meshc.writing import replacing

    target = load_target(options.target, options.set)
    if not is_flatbuffer(model):
        options = replace(options, target=target, set=())

    plans: list[Plan] = []  # A flatbuffer has none.
    survey = StateSurvey(options, takes_donations=not ignore_donation)
    scopes = ScopeSurvey(survey.inspect)
    options = replace(options, on_plan=plans.append)
    if checkpoint := checkpoint_of(model, sizes):
        decoder = DecoderModel.of(checkpoint, has_weights=False, **sizes)
        program, statistics = estimate_decoder(decoder, options, ProgressBar())
    else:
        options = replace(options, more_state=scopes.inspect)
        program = load(model, options, dry_run=True, progress=ProgressBar())
        program.run(entry_of(program, options.entry))
        statistics = program.stats
    if origin := target.origin:
        statistics = statistics | {"differs_from": {"target": origin.name, "keys": origin.keys}}
    with program:
        write_records(program, statistics, stats, trace)
        phases = (
            survey_phases(program, statistics, target.chip.timing)
            if checkpoint and output
            else None
        )

    invocation = Invocation(
        title=statistics["model"] if checkpoint else title_of(model, statistics["model"]),
        command=_command_line(model),
        options=None if is_flatbuffer(model) else options,
        scopes=scopes.found,
    )
    plan, hints = next(iter(plans), None), survey.hints.get(statistics.get("function", "main"), [])
    if output:
        with replacing(output) as file:
            page = render_page(statistics, plan, hints, invocation, phases)
            file.write(page.encode(errors="replace"))

    click.echo(summarise(statistics, plan, hints, invocation))
    if output:
        click.echo(f"\nWrote {click.format_filename(output)}")
    else:
        click.echo("\nGive -o FILE.html for the whole report")


def _command_line(model: str | dict[str, str]) -> str:
    """The command with the options that were given, except for the files that it writes."""
    context = click.get_current_context()
    models = [model] if isinstance(model, str) else list(map("=".join, model.items()))
    words = ["meshc", "report", *models]
    for option in context.command.params:
        name = option.name or ""
        is_given = context.get_parameter_source(name) is ParameterSource.COMMANDLINE
        if isinstance(option, click.Option) and is_given and name not in _OUTPUTS:
            flag, value = max(option.opts, key=len), context.params[name]
            for each in value if option.multiple else [value]:
                words += [flag] if option.is_flag else [flag, str(each)]
    return shlex.join(words)
