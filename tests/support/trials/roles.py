"""Reads from a graph where a narrow format may round, by the rules of docs/reference/layouts.md."""

from dataclasses import dataclass

from onnx import TensorProto

PRODUCTS = {"MatMul", "Conv", "ConvTranspose", "RNN", "GRU", "LSTM"}
NORMS = {"Softmax", "LogSoftmax", "LayerNormalization"}
SCALES = {"Mul", "Div", "BatchNormalization"}
LETS_SCALES_PASS = {"Add", "Sub", "Cast", "Reshape", "Transpose", "Slice", "Expand", *SCALES}

COMPARISONS = {"ArgMax", "ArgMin", "Hardmax", "Less", "Greater"}
ILL_CONDITIONED = {
    *("Sin", "Cos", "Floor", "Round"),
    *("QuantizeLinear", "DynamicQuantizeLinear", "QLinearMatMul", "QLinearConv"),
}
NEEDS_WIDE = COMPARISONS | ILL_CONDITIONED
FLOATS = {TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE}


@dataclass(frozen=True)
class Roles:
    nodes: list
    """Those on which an output depends."""

    constants: set

    wide: set
    """The nodes whose operands keep the model's type."""

    scaled: set
    """The values that are multiplied or divided later, with only shifts and moves between."""

    biases: set
    """Pairs of a node and an operand that it adds to a product."""

    @classmethod
    def of(cls, graph):
        live, nodes = {each.name for each in graph.output}, []
        for node in reversed(graph.node):
            if not live.isdisjoint(node.output):
                nodes.insert(0, node)
                live.update(node.input)

        constants = {"", *(each.name for each in graph.initializer)}
        for node in nodes:
            if constants.issuperset(node.input):
                constants.update(node.output)
        return cls(nodes, constants, _wide(nodes, live, constants), _scaled(nodes), _biases(nodes))


def _wide(nodes, live, constants):
    """What leads from a layer to an integer or an angle, and what is compared before any layer."""
    kinds = {name: node.op_type for node in nodes for name in node.output}

    def normalises(node):
        """A sum of squares or powers may be part of a norm or softmax that is spelled out."""
        is_sum = node.op_type in ("ReduceSum", "ReduceMean")
        return node.op_type in NORMS or (
            is_sum and kinds.get(node.input[0]) in ("Mul", "Pow", "Exp")
        )

    def is_layer(node):
        is_embedding = node.op_type.startswith("Gather") and node.input[0] in constants
        return node.op_type in PRODUCTS or is_embedding or normalises(node)

    def is_ill_conditioned(node):
        is_cast = node.op_type == "Cast" and node.attribute[0].i not in FLOATS
        return is_cast or node.op_type in ILL_CONDITIONED

    def compares(node):
        gives_places = node.op_type in ("TopK", "MaxPool") and not live.isdisjoint(node.output[1:])
        return gives_places or node.op_type in COMPARISONS

    products = {node.name for node in nodes if node.op_type in PRODUCTS}
    exact = _leading_to(nodes, is_ill_conditioned, stops=products | _following(nodes, normalises))
    return exact | _leading_to(nodes, compares, stops=_following(nodes, is_layer))


def _following(nodes, is_start):
    """The names of some nodes and of all that depend on them."""
    names, values = set(), set()
    for node in nodes:
        if is_start(node) or not values.isdisjoint(node.input):
            names.add(node.name)
            values.update(node.output)
    return names


def _leading_to(nodes, is_end, stops):
    """The names of some nodes and of all on which they depend, short of the stops."""
    names, values = set(), set()
    for node in reversed(nodes):
        if node.name not in stops and (is_end(node) or not values.isdisjoint(node.output)):
            names.add(node.name)
            values.update(node.input)
    return names


def _scaled(nodes):
    scaled = set()
    for node in reversed(nodes):
        if node.op_type in SCALES or (
            node.op_type in LETS_SCALES_PASS and node.output[0] in scaled
        ):
            scaled.update(node.input)
    return scaled


def _biases(nodes):
    sums, biases = set(), set()
    for node in nodes:
        follows = node.op_type in LETS_SCALES_PASS and not sums.isdisjoint(node.input)
        if follows and node.op_type in ("Add", "Sub"):
            biases.update((node.name, name) for name in node.input if name not in sums)
        if follows or node.op_type in PRODUCTS:
            sums.update(node.output)
    return biases
