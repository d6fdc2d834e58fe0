"""A checkpoint with the sizes to compile it for, which the pipeline takes like any other model."""

from dataclasses import dataclass
from numbers import Integral
from typing import Self

from meshc.errors import MeshcError
from meshc.frontends.checkpoint.files import Checkpoint, is_plainly_checkpoint
from meshc.frontends.checkpoint.graph import DecoderShape, build_decoder
from meshc.frontends.checkpoint.tensors import StoredTensors, Tensors
from meshc.frontends.common.front_end import FrontEnd, ImportOptions
from meshc.ir.program import Program
from meshc.targets.tiles import TILE
from meshc_dialects.meshc import round_up

MOST_BATCH = 4096
MOST_CONTEXT = 1 << 24
"""Beyond this, f32 cannot tell positions apart."""

MOST_CHUNK = 2048
MOST_CHUNKS = MOST_CONTEXT // MOST_CHUNK
MOST_SIZES = {
    "batch": MOST_BATCH,
    "context": MOST_CONTEXT,
    "prompt_tokens": MOST_CONTEXT,
    "chunk": 16 * MOST_CHUNK,
}
USUAL_CONTEXT = 2048
USUAL_PROMPT = 128


@dataclass(frozen=True)
class DecoderModel:
    checkpoint: Checkpoint
    shape: DecoderShape

    has_weights: bool = True
    """If not, config.json is all that is read, and the program is good for dry runs only."""

    @classmethod
    def of(
        cls,
        checkpoint: Checkpoint,
        *,
        batch: int | None = None,
        context: int | None = None,
        prompt_tokens: int | None = None,
        chunk: int | None = None,
        has_weights: bool = True,
    ) -> Self:
        """Checks the sizes that are given, and chooses the others."""
        check_count("--batch", batch, MOST_SIZES["batch"])
        check_count("--context", context, MOST_SIZES["context"])
        check_count("--prompt-tokens", prompt_tokens, MOST_SIZES["prompt_tokens"])
        check_count("--chunk", chunk, MOST_SIZES["chunk"])

        config = checkpoint.config
        if context is None:
            wanted = max(USUAL_CONTEXT, round_up((prompt_tokens or 0) + 1, TILE))
            context = min(wanted, config.positions, MOST_CONTEXT)
        if context > longest_context(checkpoint):
            raise MeshcError(
                f"--context {context}: {checkpoint.label} has embeddings for {config.positions:,} "
                "positions; give at most that many"
            )

        prompt_tokens = prompt_tokens or min(USUAL_PROMPT, context)
        check_prompt_fits(checkpoint, prompt_tokens, context)
        # Chunks of equal size, so that the last one is not mostly padding.
        chunks = -(-prompt_tokens // MOST_CHUNK)
        chunk = chunk or round_up(-(-prompt_tokens // chunks), TILE)
        if prompt_tokens > chunk * MOST_CHUNKS:
            raise MeshcError(
                f"--chunk {chunk}: the prompt would take over {MOST_CHUNKS:,} chunks, which is the "
                f"limit; give at least {-(-prompt_tokens // MOST_CHUNKS)}"
            )
        shape = DecoderShape(int(batch or 1), int(context), int(chunk), int(prompt_tokens))
        return cls(checkpoint, shape, has_weights)

    @classmethod
    def for_prompt(
        cls, checkpoint: Checkpoint, tokens: int, new_tokens: int, **sizes: int | None
    ) -> Self:
        """By default, with just the context that one prompt and its answer need."""
        if tokens == 0:
            raise MeshcError("the prompt is empty; give it at least one token")
        context = sizes.pop("context", None)
        if context is None:
            wanted = round_up(tokens + new_tokens, TILE)
            context = min(wanted, checkpoint.config.positions, MOST_CONTEXT)
        return cls.of(
            checkpoint,
            batch=sizes.get("batch"),
            context=context,
            prompt_tokens=tokens,
            chunk=sizes.get("chunk"),
        )


def longest_context(checkpoint: Checkpoint) -> int:
    """What the model allows, whatever the memory."""
    config = checkpoint.config
    return MOST_CONTEXT if config.rope else min(config.positions, MOST_CONTEXT)


def check_count(option: str, count: object, most: int) -> None:
    if count is not None and not (isinstance(count, Integral) and 1 <= int(count) <= most):
        raise MeshcError(f"{option} {count!r}: give a whole number from 1 to {most:,}")


def check_prompt_fits(checkpoint: Checkpoint, tokens: int, context: int) -> None:
    if tokens > context:
        can_grow = tokens <= longest_context(checkpoint)
        raise MeshcError(
            f"the prompt has {tokens:,} tokens, but the context holds {context:,}; shorten the "
            f"prompt{', or give a larger --context' if can_grow else ''}"
        )


def _load(model: DecoderModel | str, _: ImportOptions) -> Program:
    if not isinstance(model, DecoderModel):
        raise MeshcError(
            f"{model} is a checkpoint, which is run token by token; use `meshc generate`, "
            "or meshc.compile_decoder in Python"
        )
    tensors = (StoredTensors if model.has_weights else Tensors)(model.checkpoint)
    return build_decoder(model.checkpoint.config, tensors, model.shape)


FRONT_END = FrontEnd(
    reads=lambda model: isinstance(model, DecoderModel) or is_plainly_checkpoint(model), load=_load
)
