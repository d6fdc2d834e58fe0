"""Language models as the Hugging Face hub stores them: a config.json and safetensors."""

from meshc.frontends.checkpoint.config import DecoderConfig
from meshc.frontends.checkpoint.files import Checkpoint, find_checkpoint, open_checkpoint
from meshc.frontends.checkpoint.model import FRONT_END, DecoderModel

__all__ = [
    "FRONT_END",
    "Checkpoint",
    "DecoderConfig",
    "DecoderModel",
    "find_checkpoint",
    "open_checkpoint",
]
