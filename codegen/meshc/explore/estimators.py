"""Estimates a model or a decoder at one point, as `meshc report` would, but sharing the import."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import fields, replace
from functools import lru_cache
from typing import Any

from meshc.api import load_lowered
from meshc.decoding import estimate_decoder
from meshc.decoding.compiling import decoder_options
from meshc.errors import MeshcError
from meshc.execution import Mode
from meshc.explore.points import Request
from meshc.frontends import Model
from meshc.frontends.checkpoint import Checkpoint, DecoderModel
from meshc.frontends.checkpoint.graph import DecoderShape
from meshc.ir.program import Program
from meshc.options import MODEL_OPTIONS, Options
from meshc.pipeline import Module, Optimised
from meshc.report import StateSurvey
from meshc.report.figures import Statistics, time_by_bound
from meshc.stepping import entry_of
from meshc.target_lowering import lowering_for

DECODER_FIGURES = ("first_token_ns", "tokens_per_s_per_user", "tokens_per_s", "max_context")


class Estimator(ABC):
    @abstractmethod
    def prepare(self, request: Request) -> None:
        """Refuses options that do not go together, and imports what the workers are to share."""

    @abstractmethod
    def estimate(self, request: Request) -> dict[str, Any]: ...


class ModelEstimator(Estimator):
    def __init__(self, model: Model | Module) -> None:
        self._model = model
        self._graphs: dict[Hashable, Optimised] = {}
        self._refusals: dict[Hashable, MeshcError] = {}

    def prepare(self, request: Request) -> None:
        """Workers then never enter a front end, whose libraries may not survive a fork."""
        options, lowering = request.options, lowering_for(request.options)
        key = tuple(options.dims.items()), type(lowering), lowering.chips
        if key in self._refusals:
            raise self._refusals[key]
        try:
            self._graph(options).prepare(**_lowering_options(options))
        except MeshcError as error:
            self._refusals[key] = error
            raise

    def estimate(self, request: Request) -> dict[str, Any]:
        options = request.options
        lowered = self._graph(options).lower(**_lowering_options(options))
        with load_lowered(
            lowered, "model", threads=1, mode=Mode.DRY_RUN, custom_ops=options.custom_ops
        ) as program:
            program.run(entry_of(program, options.entry))
            return _figures(program.stats)

    def _graph(self, options: Options) -> Optimised:
        if (key := tuple(options.dims.items())) not in self._graphs:
            survey = StateSurvey(options, takes_donations=True)
            self._graphs[key] = Optimised(self._model, replace(options, more_state=survey.inspect))
        return self._graphs[key]


class DecoderEstimator(Estimator):
    """Each shape has a graph of its own, which the workers build as they need it."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        self._graph = lru_cache(maxsize=8)(self._optimised)

    def prepare(self, request: Request) -> None:
        decoder = self._decoder(request)
        lowering_for(decoder_options(decoder, replace(request.options, entry=None)))
        if self._graph.cache_info().currsize == 0:
            self._graph(decoder.shape).prepare(target=request.target)

    def estimate(self, request: Request) -> dict[str, Any]:
        decoder = self._decoder(request)
        program, run = estimate_decoder(decoder, request.options, lower=self._lower, threads=1)
        program.close()
        run |= {"tokens_per_s": run["tokens_per_s_per_user"] * decoder.shape.batch}
        return _figures(run, DECODER_FIGURES)

    def _decoder(self, request: Request) -> DecoderModel:
        return DecoderModel.of(self._checkpoint, has_weights=False, **request.sizes)

    def _optimised(self, shape: DecoderShape) -> Optimised:
        return Optimised(DecoderModel(self._checkpoint, shape, has_weights=False), Options())

    def _lower(self, decoder: DecoderModel, options: Options) -> Program:
        return self._graph(decoder.shape).lower(**_lowering_options(options))


def _lowering_options(options: Options) -> dict[str, Any]:
    names = (field.name for field in fields(options))
    return {name: getattr(options, name) for name in names if name not in MODEL_OPTIONS}


def _figures(run: Statistics, more: Sequence[str] = ()) -> dict[str, Any]:
    figures = {name: run[name] for name in ("device_ns", *more)}
    if "device_ns_range" in run:
        figures["device_ns_low"], figures["device_ns_high"] = run["device_ns_range"]
    bound = next(iter(time_by_bound(run)), "")
    return figures | {"bound": bound, "calibrated": run["hardware"]["calibrated"]}
