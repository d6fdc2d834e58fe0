"""What a report adds for a decoder: its speeds, its largest context and its DRAM."""

from meshc.report.figures import Figure, Statistics, counted, duration, share, size

_CONTENTS = {"weights": "DRAM: weights", "cache": "DRAM: cache", "activations": "DRAM: activations"}


def decoder_title(run: Statistics) -> str:
    decoder = run["decoder"]
    return f"Serving {counted(decoder['batch'], 'user')} with a context of {decoder['context']:,}"


def decoder_figures(run: Statistics) -> list[Figure]:
    decoder, speed = run["decoder"], run["tokens_per_s_per_user"]
    dram, prompt = decoder["dram_bytes"], decoder["prompt_tokens"]

    chunks = counted(-(-prompt // decoder["chunk"]), "chunk")
    in_all = f", {speed * decoder['batch']:,.0f} in all" if decoder["batch"] > 1 else ""
    is_beyond = run["max_context"] > decoder["positions"]
    limit = f"; the model is made for {decoder['positions']:,}" if is_beyond else ""
    return [
        Figure(
            "First token",
            duration(run["first_token_ns"]),
            f"estimated, for a prompt of {counted(prompt, 'token')} in {chunks}",
        ),
        Figure("Tokens/s", f"{speed:,.1f}", f"estimated, for each user after that prompt{in_all}"),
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
