"""meshc's side of a check: a model that is compiled for one set of inputs."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace

from meshc.api import load_lowered
from meshc.check.reference import model_inputs
from meshc.check.samples import seeded_input
from meshc.execution import Mode
from meshc.frontends import Model, ModelSource, flatten_inputs, load_model
from meshc.frontends.common.front_end import Entry
from meshc.ir.arrays import Array, numpy_dtype
from meshc.ir.paths import by_port
from meshc.ir.program import Program
from meshc.ir.provenance import note_specialised_inputs
from meshc.ir.rounding import rounds_coarsely
from meshc.pipeline import Options, lower
from meshc.precision import Precision
from meshc.stepping import entry_of, step
from meshc_dialects.support import type_of


class Trial:
    def __init__(
        self, model: Model, options: Options, seed: int, mode: Mode, threads: int | None
    ) -> None:
        """Makes up the inputs that the options lack."""
        given = options.sample_inputs
        self.entry = Entry(options.entry) if options.entry else None
        imported = load_model(
            model,
            entry=self.entry,
            dims=options.dims,
            sample_inputs=given,
            custom_ops=options.custom_ops,
        )
        ports, given = imported.inputs, by_port(imported.functions[0].paths, given)
        self.seeded = tuple(name for name in ports if name not in given)
        self._inputs = {**given, **{n: seeded_input(n, ports[n], seed) for n in self.seeded}}
        if isinstance(model, ModelSource):  # An int4 or float8 input cannot hold every value.
            self._inputs = flatten_inputs(model_inputs(model.proto.graph, self._inputs))

        self._dtypes = {name: numpy_dtype(type_of(value).element) for name, value in ports.items()}
        self._model, self._mode, self._threads = model, mode, threads
        self._options = replace(options, sample_inputs=self._inputs)
        self.program = lower(model, self._options)
        note_specialised_inputs(self.program)

    def run(self) -> dict[str, Array]:
        return self._run(self.program)

    def run_returning(self, values: Sequence[str]) -> dict[str, Array]:
        """Compiles the model again, with these values as further outputs."""
        # Further outputs keep ops from being fused, so a plan no longer fits.
        options = replace(self._options, extra_outputs=values, plan=None, save_plan=None)
        return self._run(lower(self._model, options))

    def under(self, precision: Precision) -> "Trial":
        """A trial whose `run_returning` follows other rules."""
        trial = copy(self)
        trial._options = replace(self._options, precision=precision)
        return trial

    def declared_inputs(self) -> dict[str, Array]:
        """The runtime converts an input of a near type, which a reference would refuse."""
        return {
            name: self._inputs[name].astype(to, copy=False) for name, to in self._dtypes.items()
        }

    def rounds_coarsely(self) -> bool:
        return rounds_coarsely(self.program)

    def _run(self, program: Program) -> dict[str, Array]:
        custom_ops = self._options.custom_ops
        with load_lowered(
            program, "model", threads=self._threads, mode=self._mode, custom_ops=custom_ops
        ) as compiled:
            return step(compiled, entry_of(compiled, None), self._inputs).outputs
