"""One step of a Llama-style checkpoint in ONNX Runtime and in llama.cpp, for timing.

Writing their files needs torch, transformers, onnxscript and gguf.
"""

import json
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
from harness import Model

PROMPT_TOKENS = 128


def load(repository: str) -> Any:
    import torch
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained(repository, dtype=torch.float32).eval()


def onnx_step(repository: str, folder: Path) -> Model:
    """The token after the prompt, with the cache as inputs and outputs. It is exported once."""
    if (folder / "inputs.npz").exists():
        return Model(folder)

    import torch
    from transformers import DynamicCache

    def flattened(cache: Any) -> list[torch.Tensor]:
        return [part.contiguous() for layer in cache.layers for part in (layer.keys, layer.values)]

    class NextToken(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.decoder = load(repository)

        def forward(self, token: torch.Tensor, position: torch.Tensor, *past: torch.Tensor) -> Any:
            cache = DynamicCache()
            for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
                cache.update(keys, values, layer)
            result = self.decoder(token, position_ids=position, past_key_values=cache)
            return result.logits, *flattened(cache)

    step = NextToken().eval()
    with torch.no_grad():
        past = flattened(step.decoder(torch.arange(PROMPT_TOKENS)[None]).past_key_values)
    inputs = (torch.tensor([[1]]), torch.tensor([[PROMPT_TOKENS]]), *past)
    names = ["token", "position", *(f"past{number}" for number in range(len(past)))]

    folder.mkdir(parents=True, exist_ok=True)
    torch.onnx.export(step, inputs, folder / "model.onnx", input_names=names, verbose=False)
    np.savez(folder / "inputs.npz", **dict(zip(names, map(np.asarray, inputs), strict=True)))
    return Model(folder)


def gguf_file(repository: str, kind: str, folder: Path) -> Path:
    """The right shapes and weights, but no vocabulary or rotary order. It is written once."""
    path = folder / f"{kind}.gguf"
    if path.exists():
        return path

    import gguf

    decoder = load(repository)
    config, partial = decoder.config, path.with_suffix(".partial")
    writer = gguf.GGUFWriter(partial, "llama")
    for add, value in {
        writer.add_tokenizer_model: "none",
        writer.add_vocab_size: config.vocab_size,
        writer.add_context_length: config.max_position_embeddings,
        writer.add_block_count: config.num_hidden_layers,
        writer.add_embedding_length: config.hidden_size,
        writer.add_feed_forward_length: config.intermediate_size,
        writer.add_head_count: config.num_attention_heads,
        writer.add_head_count_kv: config.num_key_value_heads,
        writer.add_layer_norm_rms_eps: config.rms_norm_eps,
    }.items():
        add(value)

    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in decoder.named_parameters():
        stored = gguf.GGMLQuantizationType[kind if weight.dim() > 1 else "F32"]
        values = gguf.quantize(weight.detach().numpy(), stored)
        writer.add_tensor(names.get_name(name, [".weight"]), values, raw_dtype=stored)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return partial.rename(path)


def llama_bench(program: str, file: Path, threads: int, tokens: int) -> dict[str, Any]:
    """What it says of so many tokens after the prompt, such as `avg_ns` and `build_commit`."""
    options = {"-m": file, "-t": threads, "-p": 0, "-d": PROMPT_TOKENS, "-n": tokens, "-r": 1}
    command = [program, "-o", "json", *(str(word) for pair in options.items() for word in pair)]
    result: dict[str, Any]
    (result,) = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))
    return result
