"""`meshc generate`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any

import click

from meshc.cli.checkpoints import Sizes, size_options
from meshc.cli.options import device_options, record_options, target_options, write_records

if TYPE_CHECKING:
    from meshc.decoding import Decoder
    from meshc.pipeline import Options


@click.command("generate", short_help="Generate text with a language model's checkpoint.")
@click.argument("source", metavar="CHECKPOINT")
@click.option("--prompt", metavar="TEXT", required=True, help="The text to continue.")
@click.option("--chat", is_flag=True, help="Put the prompt into the checkpoint's chat template.")
@click.option(
    "--max-new-tokens",
    metavar="N",
    type=click.IntRange(min=1),
    default=128,
    show_default=True,
    help="Stop after N tokens, if no stop token comes first.",
)
@click.option(
    "--temperature", metavar="T", type=float, help="Sample at this temperature.  [default: greedy]"
)
@click.option(
    "--top-p", metavar="P", type=float, help="Sample among the likeliest tokens that add up to P."
)
@click.option("--seed", metavar="S", type=int, default=0, show_default=True, help="Seeds sampling.")
@size_options("context", "chunk")
@record_options
@device_options
@target_options
def command(
    source: str,
    prompt: str,
    chat: bool,
    max_new_tokens: int,
    temperature: float | None,
    top_p: float | None,
    seed: int,
    sizes: Sizes,
    stats: Path | None,
    trace: Path | None,
    options: Options,
    **device: Any,
) -> None:
    """Continue a prompt with CHECKPOINT, on the emulated target.

    CHECKPOINT is a folder with a config.json, or hf:OWNER/REPO[@REVISION] for one on the Hugging
    Face hub. The new text goes to standard output, and the figures to standard error. The
    statistics are those of the last step.
    """
    from meshc.cli.progress import ProgressBar
    from meshc.decoding import Sampling, Tokenizer, load_decoder
    from meshc.frontends.checkpoint import DecoderModel, open_checkpoint

    sampling, checkpoint = Sampling(temperature, top_p, seed), open_checkpoint(source)
    tokenizer = Tokenizer(checkpoint)
    ids = tokenizer.encode(prompt, chat=chat)
    model = DecoderModel.for_prompt(checkpoint, len(ids), max_new_tokens, **sizes)

    with load_decoder(model, options, progress=ProgressBar(), **device) as decoder:
        tokens: list[int] = []
        times = [perf_counter()]

        def chosen() -> Iterator[int]:
            for step in decoder.stream([ids], max_new_tokens, sampling):
                tokens.extend(token for token in step if token is not None)
                times.append(perf_counter())
                yield tokens[-1]

        for piece in tokenizer.continuation(ids, chosen()):
            click.echo(piece.encode(sys.stdout.encoding, errors="replace"), nl=False)
        click.echo()

        statistics = decoder.stats | {"prompt_tokens": len(ids), "new_tokens": len(tokens)}
        write_records(decoder.program, statistics, stats, trace)

    is_cut = len(tokens) < max_new_tokens and tokens[-1] not in checkpoint.stop_tokens
    click.echo(_figures(statistics, times, decoder, is_cut), err=True)


def _figures(run: dict[str, Any], times: list[float], decoder: Decoder, is_cut: bool) -> str:
    from meshc.report.figures import counted, duration

    ending = f", which filled the context of {decoder.context:,}" if is_cut else ""
    device = f"first token in {duration(run['first_token_ns'])}"
    host = f"first token in {duration(1e9 * (times[1] - times[0]))}"
    if speed := run.get("tokens_per_s_per_user"):
        device += f", then {speed:,.1f} tokens/s"
        host += f", then {(len(times) - 2) / (times[-1] - times[1]):,.1f} tokens/s"
    return (
        f"{counted(run['new_tokens'], 'token')} after a prompt of "
        f"{run['prompt_tokens']:,}{ending}\n"
        f"On {run['target']} (estimated): {device}\n"
        f"Emulated on this host: {host}"
    )
