"""What a report adds for a decoder: its speeds, its largest context and its DRAM."""

from meshc.report.figures import Figure, Statistics, counted, duration, likely, share, size

_CONTENTS = {"weights": "DRAM: weights", "cache": "DRAM: cache", "activations": "DRAM: activations"}


def decoder_title(run: Statistics) -> str:
    decoder = run["decoder"]
    return f"Serving {counted(decoder['batch'], 'user')} with a context of {decoder['context']:,}"


def decoder_figures(run: Statistics) -> list[Figure]:
    decoder, speed = run["decoder"], run["tokens_per_s_per_user"]
    dram, prompt = decoder["dram_bytes"], decoder["prompt_tokens"]

    chunks = counted(-(-prompt // decoder["chunk"]), "chunk")
    in_all = f", {speed * decoder['batch']:,.0f} in all" if decoder["batch"] > 1 else ""
    speeds = likely(run, "tokens_per_s_per_user", "{:,.1f}".format)
    is_beyond = run["max_context"] > decoder["positions"]
    limit = f"; the model is made for {decoder['positions']:,}" if is_beyond else ""
    return [
        Figure(
            "Est. first token",
            duration(run["first_token_ns"]),
            f"for {counted(prompt, 'token')} in {chunks}{likely(run, 'first_token_ns', duration)}",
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
