"""What a report adds for a decoder: its speeds, its largest context and its DRAM."""

from dataclasses import dataclass

from meshc.decoding import Phases
from meshc.report.figures import Figure, Statistics, counted, duration, likely, share, size

_CONTENTS = {"weights": "DRAM: weights", "cache": "DRAM: cache", "activations": "DRAM: activations"}


def decoder_title(run: Statistics) -> str:
    decoder = run["decoder"]
    return f"Serving {counted(decoder['batch'], 'user')} with a context of {decoder['context']:,}"


def decoder_figures(run: Statistics) -> list[Figure]:
    decoder, speed = run["decoder"], run["tokens_per_s_per_user"]
    dram = decoder["dram_bytes"]

    in_all = f", {speed * decoder['batch']:,.0f} in all" if decoder["batch"] > 1 else ""
    speeds = likely(run, "tokens_per_s_per_user", "{:,.1f}".format)
    is_beyond = run["max_context"] > decoder["positions"]
    limit = f"; the model is made for {decoder['positions']:,}" if is_beyond else ""
    return [
        Figure(
            "Est. first token",
            duration(run["first_token_ns"]),
            f"for {_prompt(run)}{likely(run, 'first_token_ns', duration)}",
        ),
        Figure("Est. tokens/s", f"{speed:,.1f}", f"for each user after that{in_all}{speeds}"),
        Figure("Largest context", f"{run['max_context']:,}", f"that fits at this batch{limit}"),
        *(
            Figure(
                label,
                size(dram[key]),
                f"{share(dram[key], dram['capacity'])} of {size(dram['capacity'])} per chip",
            )
            for key, label in _CONTENTS.items()
        ),
    ]


@dataclass(frozen=True)
class Phase:
    """One row of the comparison of prefill with decode."""

    title: str
    work: str
    device_ns: float
    total_ns: float
    """With the host's part."""

    run: Statistics
    """The call that the page shows for it."""


def phase_rows(run: Statistics, phases: Phases) -> list[Phase]:
    decoder = run["decoder"]
    return [
        Phase(
            title="Prefill",
            work=f"one user's {_prompt(run)}",
            device_ns=decoder["prompt"]["device_ns"],
            total_ns=run["first_token_ns"],
            run=phases.prefill,
        ),
        Phase(
            title="Decode",
            work=f"one token for {counted(decoder['batch'], 'user')}",
            device_ns=phases.decode["device_ns"],
            total_ns=1e9 / run["tokens_per_s_per_user"],
            run=phases.decode,
        ),
    ]


def dram_contents(run: Statistics) -> dict[str, int]:
    """The bytes of each chip's DRAM by what they hold."""
    dram = run["decoder"]["dram_bytes"]
    used = {key: dram[key] for key in _CONTENTS}
    return used | {"free": max(0, dram["capacity"] - sum(used.values()))}


def _prompt(run: Statistics) -> str:
    tokens, chunk = run["decoder"]["prompt_tokens"], run["decoder"]["chunk"]
    return f"{counted(tokens, 'token')} in {counted(-(-tokens // chunk), 'chunk')}"
