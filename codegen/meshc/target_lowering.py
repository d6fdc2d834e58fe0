"""The interface between the pipeline and a kind of target, and its two implementations."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from meshc.errors import MeshcError
from meshc.ir.passes import Pass
from meshc.options import Options
from meshc.passes.graph import SpecialiseAttention
from meshc.passes.mesh import available_chips, collective_passes, partition_pass, placement_passes
from meshc.passes.tile import LEVELS, layout_passes
from meshc.precision import load_precision
from meshc.targets import Target, load_target


class TargetLowering(ABC):
    """How a graph gets onto one target. Building one refuses the options that do not suit it."""

    fuses_attention: bool
    """Whether the target has kernels for attention and rotary embeddings as whole ops."""

    def __init__(self, target: Target, options: Options) -> None:
        self.target, self.options = target, options
        self.passes = self._passes()
        """The passes from an optimised, placed graph to a program that a back end can write."""

        self.chips = available_chips(target, options.mesh, options.submesh)

    @property
    def stamps(self) -> int:
        """How many copies of the model share the batch."""
        return len(self.chips.offsets)

    @property
    @abstractmethod
    def unrolls(self) -> bool:
        """Whether the front ends must turn loops and branches into straight-line code."""

    def placement(self, repeated: Sequence[str] = ()) -> tuple[Pass, ...]:
        """The passes that choose the chips and share the batch among the stamps."""
        mesh, submesh = self.options.mesh, self.options.submesh
        return placement_passes(self.target, mesh=mesh, submesh=submesh, repeated=repeated)

    @abstractmethod
    def _passes(self) -> tuple[Pass, ...]: ...


class TileLowering(TargetLowering):
    """For a mesh of tile chips, which may be just one."""

    fuses_attention = True

    @property
    def unrolls(self) -> bool:
        return self.stamps > 1

    def _passes(self) -> tuple[Pass, ...]:
        target, options = self.target, self.options
        precision = load_precision(
            options.precision,
            target,
            dtype=options.dtype,
            weights=options.weights,
            fidelity=options.fidelity,
            arithmetic=options.arithmetic,
            accumulator=options.accumulator,
        )
        return (
            partition_pass(
                target,
                parallel=options.parallel,
                mesh=options.mesh,
                submesh=options.submesh,
                precision=precision,
                uses_l1=options.level != 0,
                topology=options.topology,
                links=options.links,
            ),
            *collective_passes(target, topology=options.topology, links=options.links),
            SpecialiseAttention(),
            *layout_passes(
                target,
                level=max(LEVELS) if options.level is None else options.level,
                forced_layouts=options.layouts,
                precision=precision,
                intrinsics=options.intrinsics,
                data_tiled=options.data_tiled,
            ),
        )


class ArrayLowering(TargetLowering):
    """For an array of cores, which runs the products while its host runs the rest."""

    fuses_attention = False

    @property
    def unrolls(self) -> bool:
        return True

    def _passes(self) -> tuple[Pass, ...]:
        from meshc.passes.array import array_passes

        self._refuse_tile_options()
        return array_passes(self.target, dtype=self.options.dtype)

    def _refuse_tile_options(self) -> None:
        """Options that only steer a search, such as -O, are ignored instead."""
        options, name = self.options, self.target.name
        one_chip = "is one chip; for fewer cores, edit `grid` in a copy of its file"
        no_layouts = "keeps all tensors in the DRAM that it shares with the host"
        one_format = "multiplies all floats in bf16; --dtype bf16 also stores them so"
        for flag, value, reason in (
            ("precision", options.precision is not None, one_format),
            ("weights", (options.weights or "bf16").casefold() != "bf16", one_format),
            ("fidelity", options.fidelity not in (None, "exact"), "multiplies bf16 exactly"),
            ("arithmetic", options.arithmetic not in (None, "ideal"), "sums by IEEE rules"),
            ("accumulator", options.accumulator not in (None, "f32"), "sums in f32"),
            ("intrinsic", options.intrinsics, "takes the first intrinsic in its file that fits"),
            ("data-tiled", options.data_tiled, "packs its operands with its DMAs"),
            ("layout", options.layouts, no_layouts),
            ("plan", options.plan, no_layouts),
            ("save-plan", options.save_plan, no_layouts),
            ("mesh", options.mesh not in (None, "1x1"), one_chip),
            ("submesh", options.submesh not in (None, "1x1"), one_chip),
            ("topology", options.topology, "has no collectives"),
            ("links", options.links is not None, "has no collectives"),
        ):
            if value:
                raise MeshcError(f"leave out --{flag}: {name} is an array, which {reason}")


def lowering_for(options: Options) -> TargetLowering:
    target = load_target(options.target, options.set)
    kind = ArrayLowering if target.core_array else TileLowering
    return kind(target, options)
