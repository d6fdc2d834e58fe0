"""A small model with layers, and the reports that tests make of it."""

import json
from dataclasses import dataclass
from pathlib import Path

from support.models import make_model, node, random_floats
from support.programs import meshc

HOSTILE = '</script><img src=x onerror="document.title=1"><!-- \' " \\ &amp; \x1b[2J {{ 7 * 7 }}'
LAYERS = 4


def layer_node(layer, module):
    return f"/encoder/layer.{layer}/feed_forward_network/{module}/MatMul"


def layered_model(rows=128, width=256, hidden=768):
    """The head is named as PyTorch's exporter does it, with its module in the metadata."""
    nodes, weights, x = [], {"g": random_floats(width)}, "x"
    for n in range(LAYERS):
        weights |= {f"u{n}": random_floats(width, hidden), f"d{n}": random_floats(hidden, width)}
        nodes += [
            node("MatMul", [x, f"u{n}"], f"wide{n}", layer_node(n, "intermediate_dense")),
            node("MatMul", [f"wide{n}", f"d{n}"], f"narrow{n}", layer_node(n, "output_dense")),
            node("LayerNormalization", [f"narrow{n}", "g"], f"y{n}", f"/encoder/layer.{n}/Norm"),
        ]
        x = f"y{n}"

    weights |= {"h3": random_floats(width, 96), "h30": random_floats(96, 64)}
    head = [
        node("MatMul", [x, "h3"], "a", "node_addmm_3"),
        node("MatMul", ["a", "h30"], "b", "node_addmm_30"),
    ]
    for each in head:
        each.metadata_props.add(key="pkg.torch.onnx.name_scopes", value="['', 'head', 'addmm']")
    nodes += [*head, node("Transpose", ["b"], "y", HOSTILE, perm=[1, 0])]
    return make_model(nodes, {"x": ("f4", (rows, width))}, ["y"], weights)


@dataclass(frozen=True)
class Report:
    text: str
    stats: dict
    page: Path

    @classmethod
    def of(cls, model, folder, *options):
        page, stats = folder / "report.html", folder / "stats.json"
        result = meshc("report", model, *options, "-o", page, "--stats", stats)
        assert result.exit_code == 0, result.output
        return cls(result.stdout, json.loads(stats.read_bytes()), page)
