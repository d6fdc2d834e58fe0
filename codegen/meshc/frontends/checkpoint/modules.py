"""A checkpoint's modules as ops: projections, norms, embeddings and experts, with their weights."""

from collections.abc import Mapping
from dataclasses import asdict
from itertools import accumulate

from meshc.frontends.checkpoint.config import DecoderConfig, Experts
from meshc.frontends.checkpoint.tensors import Tensors
from meshc.frontends.common import functions as fn
from meshc.frontends.common.dtypes import F32
from meshc.frontends.common.experts import mixture_of_experts
from meshc.frontends.common.tensor import Tensor
from meshc.ir.builder import Builder
from meshc_dialects import meshc as ops

HEAD = "lm_head"

_SHORT_NAMES = {"query": "q", "key": "k", "value": "v"}


class ModuleOps:
    """Each method names its ops after the module. All functions share one recipe for a weight."""

    def __init__(self, config: DecoderConfig, tensors: Tensors, builder: Builder) -> None:
        self._config, self._tensors, self._builder = config, tensors, builder
        self._family = config.family
        self._paths = asdict(config.family.modules)
        self._recipes: dict[tuple[str, str], Tensor] = {}

        queries, keys = config.heads * config.head_size, config.kv_heads * config.head_size
        self._outputs = {
            "query": queries,
            "key": keys,
            "value": keys,
            "output": config.width,
            "gate": config.mlp_width,
            "up": config.mlp_width,
            "down": config.width,
        }

    def embed(self, module: str, rows: int, indices: Tensor) -> Tensor:
        key = module, "table"
        if key not in self._recipes:
            self._recipes[key] = self._stored(f"{module}.weight", rows, self._config.width)
        self._builder.node = module
        return self._recipes[key].take(0, indices)

    def head(self, x: Tensor, embedding: str) -> Tensor:
        config, key = self._config, (HEAD, "weight")
        if key not in self._recipes:
            is_tied = config.ties_embeddings and not self._tensors.has(f"{HEAD}.weight")
            name = f"{embedding if is_tied else HEAD}.weight"
            stored = self._stored(name, config.vocabulary, config.width)
            self._builder.node = f"{HEAD}.weight"
            self._recipes[key] = stored.mT
        self._builder.node = HEAD
        return x @ self._recipes[key]

    def norm(self, x: Tensor, module: str) -> Tensor:
        has_bias, offset = self._family.has_layer_norms, self._family.norm_offset
        if (module, "weight") not in self._recipes:
            scale = self._stored(f"{module}.weight", x.shape[-1])
            self._recipes[module, "weight"] = scale + offset if offset else scale
            if has_bias:
                self._recipes[module, "bias"] = self._stored(f"{module}.bias", x.shape[-1])

        self._builder.node = module
        scale, bias = self._recipes[module, "weight"], self._recipes.get((module, "bias"))
        op = ops.LayerNormOp if has_bias else ops.RmsNormOp
        shift = None if bias is None else bias.value
        return x.emit(op(x.value, scale.value, shift, epsilon=self._config.epsilon))

    def project(self, x: Tensor, layer: str, role: str) -> Tensor:
        """`role` is a field of `Modules`, such as "query"."""
        module = f"{layer}.{self._paths[role]}"
        node, columns, total = _part_of(module, role, self._paths, self._outputs)

        if (node, "weight") not in self._recipes:
            if self._family.stores_inputs_first:
                weight = self._stored(f"{module}.weight", x.shape[-1], total, part=(1, columns))
            else:
                weight = self._stored(f"{module}.weight", total, x.shape[-1], part=(0, columns)).mT
            self._recipes[node, "weight"] = weight
            if role in self._config.biases:
                bias = self._stored(f"{module}.bias", total, part=(0, columns))
                self._recipes[node, "bias"] = bias

        self._builder.node = node
        return fn.linear(x, self._recipes[node, "weight"], self._recipes.get((node, "bias")))

    def activate(self, x: Tensor) -> Tensor:
        return x.apply(ops.OPS[self._config.activation])

    def experts(self, x: Tensor, layer: str, experts: Experts) -> Tensor:
        paths = self._paths["experts"]
        chosen, shares = self._route(x, f"{layer}.{paths['router']}", experts)

        outputs = {"gate": experts.width, "up": experts.width, "down": self._config.width}
        nodes = []
        for role in outputs:
            module = f"{layer}.{paths[role]}"
            node, columns, total = _part_of(module.replace(".*", ""), role, paths, outputs)
            if (node, "weight") not in self._recipes:
                inputs = experts.width if role == "down" else self._config.width
                stack = self._stack(module, (experts.count, total, inputs), columns)
                self._recipes[node, "weight"] = stack.mT
            nodes.append(node)

        gate, up, down = (self._recipes[node, "weight"] for node in nodes)
        names = nodes[0], nodes[1], nodes[2]
        self._builder.node = f"{nodes[0]}.activation"
        mixed = mixture_of_experts(x, chosen, shares, gate, up, down, self.activate, names)
        self._builder.node = f"{layer}.residual"
        return mixed

    def _route(self, x: Tensor, router: str, experts: Experts) -> tuple[Tensor, Tensor]:
        """The experts that each row chooses, and their shares of its result."""
        if (router, "weight") not in self._recipes:
            stored = self._stored(f"{router}.weight", experts.count, self._config.width)
            self._recipes[router, "weight"] = stored.mT

        self._builder.node = router
        scores = x @ self._recipes[router, "weight"]
        self._builder.node = f"{router}.choice"
        if experts.renormalises:
            best, chosen = fn.top_k(scores, -1, experts.chosen)
            return chosen, fn.softmax(best)
        shares, chosen = fn.top_k(fn.softmax(scores), -1, experts.chosen)
        return chosen, shares

    def _stack(self, module: str, shape: tuple[int, int, int], columns: range) -> Tensor:
        """The experts' weights as one tensor, whether they are stored apart or together."""
        if "*" not in module or not self._tensors.are_stored:
            return self._stored(f"{module.replace('.*', '')}.weight", *shape, part=(1, columns))

        names = (f"{module.replace('*', str(at))}.weight" for at in range(shape[0]))
        pieces = [self._parameter(name, shape[1:]) for name in names]
        self._builder.node = f"{module.replace('.*', '')}.weight"
        if len({piece.dtype for piece in pieces}) > 1:
            pieces = [piece.astype(F32) for piece in pieces]
        return fn.concat(pieces, 0).reshape(*shape).astype(F32)

    def _stored(self, name: str, *shape: int, part: tuple[int, range] | None = None) -> Tensor:
        """A tensor in f32, or a range along one of its axes."""
        whole = self._parameter(name, shape)
        if part is not None:
            axis, columns = part
            whole = whole.slice(axis, columns.start, columns.stop)
        return whole.astype(F32)

    def _parameter(self, name: str, shape: tuple[int, ...]) -> Tensor:
        self._builder.node = name
        return Tensor(self._builder, self._builder.emit(self._tensors.parameter(name, shape)))


def _part_of(
    module: str, role: str, paths: Mapping[str, object], outputs: Mapping[str, int]
) -> tuple[str, range, int]:
    """A projection's node, its columns in the module's result, and how many that has in all."""
    roles = [each for each in outputs if paths[each] == paths[role]]
    ends = dict(zip(roles, accumulate(outputs[each] for each in roles), strict=True))
    node = f"{module}.{_SHORT_NAMES.get(role, role)}" if len(roles) > 1 else module
    return node, range(ends[role] - outputs[role], ends[role]), ends[roles[-1]]
