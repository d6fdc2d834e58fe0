"""Reports on the decoders of published rows, from their sizes alone."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from meshc.decoding import estimate_decoder
from meshc.decoding.speeds import DeviceTime
from meshc.frontends.checkpoint import DecoderModel, open_checkpoint
from meshc.pipeline import Options

Row = Mapping[str, str]


@dataclass(frozen=True)
class DecoderSample:
    """A published row, and the parts of its estimate that do not depend on the host."""

    model: str
    target: str
    measured_step_ns: float
    measured_first_token_ns: float

    step: DeviceTime
    prompt: DeviceTime


def report_on(row: Row, sizes: Row) -> DecoderSample:
    """As `meshc report --parallel tensor` does. The context is what the prompt needs."""
    config = {
        "model_type": "qwen2" if sizes.get("qkv_bias") == "1" else "llama",
        "vocab_size": int(sizes["vocab"]),
        "hidden_size": int(sizes["hidden"]),
        "intermediate_size": int(sizes["mlp"]),
        "num_hidden_layers": int(sizes["layers"]),
        "num_attention_heads": int(sizes["heads"]),
        "num_key_value_heads": int(sizes["kv_heads"]),
        "head_dim": int(sizes["head_dim"]),
        "max_position_embeddings": int(row["context"]) + 128,
    }
    with TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(config))
        model = DecoderModel.of(
            open_checkpoint(folder),
            batch=int(row["batch"]),
            prompt_tokens=int(row["context"]),
            has_weights=False,
        )
        options = Options(target=row["device"], precision=row["recipe"], parallel="tensor")
        program, run = estimate_decoder(model, options)
    program.close()

    return DecoderSample(
        model=row["model"],
        target=row["device"],
        measured_step_ns=1e9 / float(row["tokens_per_s_per_user"]),
        measured_first_token_ns=1e6 * float(row["ttft_ms"]),
        step=DeviceTime().plus(run),
        prompt=DeviceTime(**run["decoder"]["prompt"]),
    )
