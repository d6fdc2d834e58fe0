"""Runs a language model token by token, and estimates what it needs."""

from meshc.decoding.capacity import explaining_fit
from meshc.decoding.compiling import compile_decoder, decoder_options, load_decoder
from meshc.decoding.decoder import Decoder
from meshc.decoding.estimate import estimate_decoder
from meshc.decoding.phases import Phases, survey_phases
from meshc.decoding.sampling import Sampling
from meshc.decoding.text import Tokenizer

__all__ = [
    "Decoder",
    "Phases",
    "Sampling",
    "Tokenizer",
    "compile_decoder",
    "decoder_options",
    "estimate_decoder",
    "explaining_fit",
    "load_decoder",
    "survey_phases",
]
