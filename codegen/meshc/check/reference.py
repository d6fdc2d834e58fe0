"""Runs an ONNX model without meshc: on ONNX Runtime if that takes it, else on `onnx.reference`."""

import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, helper

from meshc.check.custom import formula_stand_ins, undefined_nodes
from meshc.check.noise import nudge_weights, nudged
from meshc.check.saturation import make_weights_unsigned
from meshc.custom import CustomOps
from meshc.errors import MeshcError
from meshc.frontends import (
    ModelSource,
    all_nodes,
    embed_external_data,
    flatten_inputs,
    rebuild_outputs,
    with_links_followed,
)
from meshc.frontends.onnx.graphs import schedule
from meshc.frontends.onnx.noise import RANDOM_OPS, default_seed
from meshc.ir.arrays import Array

_Engine = Callable[[ModelProto, Path | None, dict[str, Any]], Sequence[Any]]

_FATAL_MESSAGES_ONLY = 4

# How often a reference runs again, and by how many last places its floats then move. A node gets
# more of both: it is quick to run, and has few values that could tip.
_MODEL_RUNS, _MODEL_ULPS = 4, 2
_NODE_RUNS, _NODE_ULPS = 8, 16


class OnnxReference:
    """A model with its inputs. Inputs and results are flat, as a program takes and gives them."""

    def __init__(
        self, source: ModelSource, inputs: Mapping[str, Array], custom_ops: CustomOps
    ) -> None:
        self.name = ""
        """Who computed the latest results."""

        self._source = source
        self._custom_ops = custom_ops
        self._feeds = model_inputs(source.proto.graph, inputs)

    def outputs(self) -> dict[str, Array]:
        return self._named(self._run(self._copy(), self._feeds))

    def reruns(self) -> Iterator[dict[str, Array]]:
        """The outputs under other roundings: with fused ops, and with the last bits changed."""
        if find_spec("onnxruntime"):
            with suppress(Exception):  # Its optimiser may refuse a model that it otherwise runs.
                path = self._source.path
                yield self._named(_run_onnxruntime(self._copy(), path, self._feeds, optimises=True))

        yield from map(self._named, self._nudged(self._copy, self._feeds, _MODEL_RUNS, _MODEL_ULPS))

    def values(self, names: Sequence[str], given: Mapping[str, Array]) -> dict[str, Array]:
        """What the nodes make of these values, when every node reads `given` for its inputs."""
        results = self._run(self._part(names, given), self._feeds | dict(given))
        return flatten_inputs(dict(zip(names, results, strict=True)))

    def nudged_values(
        self, names: Sequence[str], given: Mapping[str, Array]
    ) -> Iterator[dict[str, Array]]:
        """The same, with the last bits of inputs, given values and weights changed."""
        part, feeds = partial(self._part, names, given), self._feeds | dict(given)
        for results in self._nudged(part, feeds, _NODE_RUNS, _NODE_ULPS):
            yield flatten_inputs(dict(zip(names, results, strict=True)))

    def _nudged(
        self, build: Callable[[], ModelProto], feeds: Mapping[str, Any], runs: int, ulps: int
    ) -> Iterator[Sequence[Any]]:
        random = np.random.default_rng(0)
        for _ in range(runs):
            model = build()
            nudge_weights(model, random, ulps)
            moved = {
                name: nudged(value, random, ulps) if isinstance(value, np.ndarray) else value
                for name, value in feeds.items()
            }
            with suppress(MeshcError):
                yield self._run(model, moved)

    def _part(self, names: Sequence[str], given: Mapping[str, Array]) -> ModelProto:
        """The nodes that lead to these values from the given ones."""
        model = self._copy()
        graph = model.graph

        # Each given value becomes an input, so its producer writes it under another name.
        prefix = "'" * (1 + max(len(name) for node in graph.node for name in node.output))
        own = {name: prefix + name for name in given}
        for node in graph.node:
            node.output[:] = [own.get(name, name) for name in node.output]

        for name, array in given.items():
            element = helper.np_dtype_to_tensor_dtype(array.dtype)
            graph.input.append(helper.make_tensor_value_info(name, element, array.shape))
        graph.ClearField("value_info")
        graph.ClearField("output")
        graph.output.extend(helper.make_empty_tensor_value_info(own.get(n, n)) for n in names)

        needed = [node for _, node in schedule(graph.node, [each.name for each in graph.output])]
        del graph.node[:]
        graph.node.extend(needed)
        return model

    def _copy(self) -> ModelProto:
        """Random nodes get the seeds that meshc gives them, and so draw the same numbers."""
        model = ModelProto()
        model.CopyFrom(self._source.proto)
        for node in all_nodes(model):
            if node.op_type in RANDOM_OPS and all(each.name != "seed" for each in node.attribute):
                node.attribute.append(helper.make_attribute("seed", default_seed(node)))
        return model

    def _named(self, results: Sequence[Any]) -> dict[str, Array]:
        names = [output.name for output in self._source.proto.graph.output]
        return flatten_inputs(dict(zip(names, results, strict=True)))

    def _run(self, model: ModelProto, feeds: dict[str, Any]) -> Sequence[Any]:
        undefined = list(undefined_nodes(model, self._custom_ops))
        evaluator = "onnx.reference" + " and your specs' formulas in NumPy" * bool(undefined)
        engines: dict[str, _Engine] = {evaluator: partial(_run_evaluator, self._custom_ops)}
        if find_spec("onnxruntime"):
            engines = {"ONNX Runtime": _run_onnxruntime, **engines}

        complaints = ""
        for self.name, engine in engines.items():
            try:
                return engine(model, self._source.path, feeds)
            except Exception as error:  # Neither has a base class for its refusals.
                complaints += f"\n  {self.name}: {str(error).strip()[:500]}"

        for node, kind in undefined:
            if not kind.definition.formula:
                raise MeshcError(
                    f"{node}: no reference knows the custom op {kind.name}, so the model cannot be "
                    "checked; define the node as an ONNX function in the model too, or compare "
                    "the outputs of `meshc run` with your own"
                )

        cure = "check the inputs" if len(engines) > 1 else "try `pip install onnxruntime`"
        raise MeshcError(
            f"no reference can run the model, so it cannot be checked; {cure}{complaints}"
        )


def model_inputs(graph: GraphProto, inputs: Mapping[str, Array]) -> dict[str, Any]:
    """A program's inputs in the types that its model declares, such as int4 or a sequence."""
    defaults = {tensor.name for tensor in graph.initializer} - inputs.keys()
    ports = [port for port in graph.input if port.name not in defaults]
    values = rebuild_outputs(GraphProto(output=ports), inputs)
    return {port.name: value for port, value in zip(ports, values, strict=True)}


def _run_onnxruntime(
    model: ModelProto, path: Path | None, feeds: dict[str, Any], *, optimises: bool = False
) -> Any:
    # Once imported, it would otherwise send Microsoft data about the machine and the model.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    if not optimises:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = _FATAL_MESSAGES_ONLY

    _forbid_rounded_activations(model)
    make_weights_unsigned(model.graph)

    # It refuses links that leave the folder, as the hub's do.
    model, folder = with_links_followed(model, path)
    if folder:
        setting = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(setting, str(folder))

    text = model.SerializeToString()
    results = onnxruntime.InferenceSession(text, options, ["CPUExecutionProvider"]).run(None, feeds)

    # It gives the bits of a type that NumPy lacks, which would pass for values.
    for output, result in zip(model.graph.output, results, strict=True):
        code = output.type.tensor_type.elem_type
        if code and result.dtype != helper.tensor_dtype_to_np_dtype(code):
            raise TypeError(f"it cannot return '{output.name}' in its own type")
    return results


def _forbid_rounded_activations(model: ModelProto) -> None:
    """`accuracy_level` lets a runtime multiply in as little as int8, which a reference must not."""
    for node in all_nodes(model):
        if (node.domain, node.op_type) == ("com.microsoft", "MatMulNBits"):
            for attribute in node.attribute:
                if attribute.name == "accuracy_level":
                    attribute.CopyFrom(helper.make_attribute(attribute.name, 0))


def _run_evaluator(
    custom_ops: CustomOps, model: ModelProto, path: Path | None, feeds: dict[str, Any]
) -> Any:
    from onnx.reference import ReferenceEvaluator

    embed_external_data(model, path)
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        return ReferenceEvaluator(model, new_ops=formula_stand_ins(model, custom_ops)).run(
            None, feeds
        )
