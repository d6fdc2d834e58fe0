"""A checkpoint run by Hugging Face's transformers in f32, as the reference for a decoder."""

from inspect import signature

import torch
import transformers

from meshc.errors import MeshcError
from meshc.frontends.checkpoint import Checkpoint
from meshc.ir.arrays import Array


class TransformersDecoder:
    name = f"transformers {transformers.__version__}"

    def __init__(self, checkpoint: Checkpoint) -> None:
        """The weights must be in the checkpoint's folder by now."""
        transformers.utils.logging.disable_progress_bar()
        try:
            # Only eager attention applies a soft cap.
            self._model = transformers.AutoModelForCausalLM.from_pretrained(
                checkpoint.folder,
                dtype=torch.float32,
                attn_implementation="eager",
                trust_remote_code=False,
                use_safetensors=True,
            )
        except Exception as error:  # Its errors share no base class.
            reason = str(error).partition("\n")[0]
            raise MeshcError(
                f"the reference, {self.name}, cannot load {checkpoint.label} ({reason}); "
                "mend that, or try another version of it"
            ) from error

        self._refills_at = checkpoint.config.refills_at
        self._sequence: list[int] = []
        self._cache = transformers.DynamicCache()
        keywords = signature(self._model.forward).parameters
        self._cache_keyword = "cache" if "cache" in keywords else "past_key_values"

    def extend(self, tokens: list[int]) -> Array:
        self._sequence += tokens
        if len(self._sequence) == self._refills_at:
            tokens, self._cache = self._sequence, transformers.DynamicCache()

        with torch.no_grad():
            cache = {self._cache_keyword: self._cache}
            output = self._model(torch.tensor([tokens]), use_cache=True, **cache)
        logits: Array = output.logits[0, -1].numpy().copy()
        return logits
