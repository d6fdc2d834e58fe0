"""Programs with `expert_matmul`, and their results in f64."""

from dataclasses import dataclass, replace

import numpy as np

from meshc.execution import Mode
from meshc.frontends.common.experts import expert_product, mixture_of_experts
from meshc.frontends.common.tensor import Tensor
from meshc_dialects import meshc as ops
from support.meshes import load, program_of


def random_choices(rng, rows, top_k, experts):
    return rng.random((rows, experts)).argsort(1)[:, :top_k]


def random_weights(rng, experts, k, n):
    return rng.standard_normal((experts, k, n), "f4") / np.float32(np.sqrt(max(k, 1)))


@dataclass
class Product:
    inputs: dict
    weights: np.ndarray

    @classmethod
    def random(cls, rows, top_k, experts, k, n, *, mixes=False, row_per_choice=False):
        rng = np.random.default_rng(0)
        inputs = {
            "x": rng.standard_normal((rows * (top_k if row_per_choice else 1), k), "f4"),
            "chosen": random_choices(rng, rows, top_k, experts),
        }
        if mixes:
            inputs["shares"] = rng.random((rows, top_k), "f4")
        return cls(inputs, random_weights(rng, experts, k, n))

    def choosing(self, chosen):
        return replace(self, inputs=self.inputs | {"chosen": np.asarray(chosen)})

    def build(self, x, chosen, shares=None):
        return expert_product(x, x.lift(self.weights), chosen, shares, "product")

    def expected(self):
        x, chosen = self.inputs["x"].astype("f8"), self.inputs["chosen"]
        x = x.repeat(chosen.size // len(x), axis=0)
        rows = [row @ self.weights[e].astype("f8") for row, e in zip(x, chosen.flat, strict=True)]
        if "shares" not in self.inputs:
            return np.array(rows)
        by_row = np.reshape(rows, (*chosen.shape, -1))
        return np.einsum("rj,rjn->rn", self.inputs["shares"].astype("f8"), by_row)


@dataclass
class Mixture:
    inputs: dict
    weights: list

    @classmethod
    def random(cls, rows, top_k, experts, hidden, inner):
        rng = np.random.default_rng(1)
        inputs = Product.random(rows, top_k, experts, hidden, 1, mixes=True).inputs
        sides = [(hidden, inner), (hidden, inner), (inner, hidden)]
        return cls(inputs, [random_weights(rng, experts, *each) for each in sides])

    def build(self, x, chosen, shares):
        weights, names = map(x.lift, self.weights), ("gate", "up", "down")
        return mixture_of_experts(x, chosen, shares, *weights, lambda y: y.apply(ops.SiluOp), names)

    def expected(self):
        """Sends every row through every expert."""
        x, chosen, shares = self.inputs.values()
        gate, up, down = (each.astype("f8") for each in self.weights)
        every = (x @ gate / (1 + np.exp(-x @ gate)) * (x @ up)) @ down
        return np.einsum("rj,rjn->rn", shares, every[chosen, np.arange(len(x))[:, None]])


def program_for(case):
    def body(builder, *values):
        return {"y": case.build(*(Tensor(builder, each) for each in values)).value}

    return program_of(body, **case.inputs)


def run(case, mode=Mode.CHECKED, **options):
    """The result, which a dry run lacks, and the statistics."""
    with load(program_for(case), mode, **options) as loaded:
        if mode == Mode.DRY_RUN:
            loaded()
            return None, loaded.stats
        (result,) = loaded(**case.inputs).values()
        return result, loaded.stats
