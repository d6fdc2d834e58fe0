"""One trial: a graph, a target and options, all drawn from a seed."""

import random
import re
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from meshc import MeshcError
from meshc.api import load_lowered
from meshc.errors import InternalError
from meshc.execution import Mode
from meshc.passes.tile import LEVELS
from meshc.pipeline import Options, lower
from meshc.targets import load_target, target_file, target_names
from meshc_dialects.meshc import RealMma
from support.layouts import EXACT_PAGES, random_spec
from support.trials.arithmetic import Arithmetic
from support.trials.control import WRAPPERS, Wrapped, loops_on_the_device, plain
from support.trials.graphs import CONSTANTS, ROUGH_NUMBERS, Numbers, TrialModel
from support.trials.judge import judge

# Values for the keys of a target file.
EDITS = {
    "grid": ["1x1", "1x5", "2x2", "3x2", "5x7", "12x16"],
    "l1_bytes": ["192 KiB", "256 KiB", "0.5 MiB", "4 MiB"],
    "memory_bytes": ["16 KiB", "32 KiB"],
    "alignment": ["16", "64", "256"],
    "quirks": ["[single_step_layout_changes]", "[rank_4_collectives]"],
}

# How many steps a graph has. A step is one op, a pattern or a layer.
STEPS = (1, 1, 2, 2, 2, 3, 3, 4, 5, 8)

# These options are drawn blindly, so a refusal that names one is expected. It is then dropped.
BLIND_OPTIONS = {"layouts": "--layout", "parallel": "--parallel", "submesh": "--submesh"}


@dataclass(frozen=True)
class Trial:
    case: TrialModel
    options: Options
    mode: Mode
    threads: int
    edits: dict

    control: str
    """One of `WRAPPERS`, or "none"."""

    wrapped: Wrapped

    refused: list = field(default_factory=list)
    """The blind options that compiling has dropped."""

    @classmethod
    def of(cls, seed):
        choose = random.Random(seed)
        target, edits = random_target(choose)

        # The default is f32, except on a target without it, where `--dtype` narrows more.
        dtype = choose.choice([None, choose.choice(target.formats), choose.choice(target.formats)])
        options = Options(target=target, dtype=dtype, level=choose.choice(sorted(LEVELS)))
        options = replace(options, **random_placement(choose, target.mesh.shape))
        has_lanes = any(isinstance(each, RealMma) for each in target.chip.intrinsics)
        options = replace(options, data_tiled=has_lanes and choose.random() < 0.3)

        splits_sums = options.mesh not in (None, "1x1")
        arithmetic = Arithmetic.on(target, dtype, splits_sums=splits_sums)
        case = TrialModel(seed, choose.choice(STEPS), random_numbers(choose, dtype), arithmetic)
        if choose.random() < 0.25 and not target.core_array:
            forced = choose.sample(case.nodes, min(2, len(case.nodes)))
            layouts = {each.name: random_spec(choose, EXACT_PAGES) for each in forced}
            options = replace(options, layouts=layouts)

        lanes = has_lanes and choose.random() < 0.3
        mode = Mode.of(checked=choose.random() < 0.5, lanes=lanes)
        threads = choose.randint(1, 3)

        unrolls = target.core_array or options.submesh
        control = "none" if unrolls or choose.random() < 0.7 else choose.choice(list(WRAPPERS))
        wrapped = WRAPPERS.get(control, plain)(case.model, case.inputs, choose)
        return cls(case, options, mode, threads, edits, control, wrapped)

    def __str__(self):
        chosen = {
            key: value
            for key, value in vars(self.options).items()
            if key != "target" and value != getattr(Options(), key)
        }
        steps = ", ".join([*self.case.drawn, *self.case.variants])
        target = f"{self.options.target.name} {self.edits}"
        return f"{target} {chosen} {self.mode.name} {self.case.contents} {self.control}: {steps}"

    def drawn(self):
        """Pairs of a subject and what this trial drew for it."""
        contents, options = self.case.contents, vars(self.options)
        return [
            ("target", self.options.target.name.partition(" (changed")[0]),
            ("format", self.options.dtype or "default"),
            ("model type", contents.float_type),
            ("rough numbers", contents.rough),
            ("constants", contents.constants),
            ("control", self.control),
            *(("blind option", flag) for key, flag in BLIND_OPTIONS.items() if options[key]),
            *(("step", kind) for kind in self.case.drawn),
            *(tuple(variant.split(": ")) for variant in self.case.variants),
        ]

    def outputs(self):
        wrapped = self.wrapped
        with nullcontext() if self.control == "none" else loops_on_the_device():
            program = self.compile(lambda options: lower(wrapped.model, wrapped.adapted(options)))
        with load_lowered(program, "random", mode=self.mode, threads=self.threads) as compiled:
            return wrapped.run(compiled)

    def compile(self, compile_with):
        """Raises any refusal but those of a blind option."""
        options = self.options
        while True:
            try:
                return compile_with(options)
            except InternalError:
                raise
            except MeshcError as refusal:
                named = [key for key, flag in BLIND_OPTIONS.items() if flag in str(refusal)]
                dropped = {key: getattr(Options(), key) for key in named if getattr(options, key)}
                if not dropped:
                    raise
                options = replace(options, **dropped)
                self.refused.extend(BLIND_OPTIONS[key] for key in dropped)

    def check(self, outputs):
        """Raises WrongResult, or gives the share of the elements whose bounds were tight."""
        case = self.case
        return judge(case.model, case.inputs, outputs, case.arithmetic, case.masks)


def random_numbers(choose, dtype):
    """A block that holds NaN or infinity has no right answer, so block formats get fewer."""
    has_blocks = dtype in ("bfp8", "bfp4")
    return Numbers(
        float_type="float16" if choose.random() < 0.2 else "float32",
        rough=choose.choices(ROUGH_NUMBERS, (8, 1, 1) if has_blocks else (2, 1, 1))[0],
        constants=choose.choices(CONSTANTS, (8, 3, 1))[0],
        is_coarse=choose.random() < (0.7 if has_blocks or dtype == "f8" else 0.25),
    )


def random_target(choose):
    """A built-in target, or its file with some values changed."""
    name = choose.choice(target_names())
    edits = {key: choose.choice(values) for key, values in EDITS.items() if choose.random() < 0.2}
    return edited_target(name, tuple(edits.items()))


@cache
def edited_target(name, edits):
    text, made = target_file(name).read_text(), {}
    for key, value in edits:
        text, count = re.subn(rf"(?m)^( *{key}:).*", rf"\1 {value}", text, count=1)
        if count:
            made[key] = value

    with TemporaryDirectory() as folder:
        Path(folder, "target.yaml").write_text(text)
        try:
            return load_target(Path(folder, "target.yaml")), made
        except MeshcError:  # Such as more rows of cores than an array's channels can feed.
            return load_target(name), {}


def random_placement(choose, mesh):
    if mesh.rows * mesh.columns == 1:
        return {}

    rows, columns = choose.randint(1, min(2, mesh.rows)), choose.randint(1, min(4, mesh.columns))
    placement = {"mesh": f"{rows}x{columns}"}
    if choose.random() < 0.2:
        placement["submesh"] = "1x1"
    else:
        placement["parallel"] = choose.choice(["data", "tensor", "tensor", "auto"])
    return placement
