"""Each family of ATen ops gives on the emulator what it gives in eager PyTorch."""

from math import inf, nan

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import meshc
from meshc.errors import Note
from meshc.frontends import load_model
from meshc.frontends.torch import capture_model
from meshc.frontends.torch.decomposition import is_decomposed
from meshc.frontends.torch.lowerings import complex_lowering_of, lowering_of
from meshc_dialects import meshc as ops
from support.pytorch import Function, assert_matches, random

aten = torch.ops.aten


def check(function, *inputs, tolerance=2e-5, **parts):
    module = Function(function, **parts)
    with meshc.compile(module, inputs=inputs, checked=True) as program:
        assert_matches(program(*inputs), module(*inputs), tolerance)


def test_all_of_core_aten_has_a_lowering_but_for_random_numbers():
    names = [name for name in torch._C._dispatch_get_all_op_names() if name.startswith("aten::")]
    parts = (name.removeprefix("aten::").partition(".") for name in names)
    ops = [getattr(getattr(aten, name), overload or "default") for name, _, overload in parts]
    core = [op for op in ops if torch.Tag.core in op.tags]
    missing = [
        op for op in core if not (lowering_of(op) or complex_lowering_of(op) or is_decomposed(op))
    ]

    assert len(core) > 180
    assert {op._opname for op in missing} == {"rand", "randn", "randperm"}


def test_arithmetic_and_promotion():
    def model(x, n, odd):
        small, flags = n.to(torch.uint8), n > 0
        return {
            "promoted": [n / 2, n * 0.5, n + x, small + 250, flags + flags, flags * x, n.sin()],
            "compared": [n < 0.5, n == x.round(), small >= n, flags ^ ~flags, n.logical_and(x)],
            "divided": [n // -3, n % -3, n.fmod(3), x // 0.3, x.div(0.3, rounding_mode="trunc")],
            "powers": [2**x, n**2, x.abs() ** 1.5, torch.log2(2.0**n).floor(), x.abs().log10()],
            "sizes": [x.hypot(x + 1), x.ldexp(n), x.copysign(n), x.erfc()],
            "bits": [n << 2, n >> 1, n & 6, ~n, x.view(torch.int32)],
            "rounded": [x.trunc(), x.round(decimals=1), n.ceil(), x.clamp(-0.5, 0.5), x.clamp(n)],
            "odd": [
                odd.sign(),
                odd.isinf(),
                odd.isnan(),
                odd.nan_to_num(1, 2, 3),
                odd.fmax(odd * 0),
            ],
            "activated": [
                F.elu(x, 0.3),
                F.selu(x),
                F.softplus(x, 2, 1),
                F.leaky_relu(x),
                F.mish(x),
            ],
            "gated": [F.gelu(x), F.gelu(x, approximate="tanh"), F.silu(x), F.hardswish(x)],
            "half": [x.half() * 1e-9 * 1e5, torch.add(x, n, alpha=3), torch.arange(1, 2, 0.3)],
        }

    check(model, random(3, 4), torch.arange(-5, 7).view(3, 4), torch.tensor([nan, inf, -inf, -2]))


def test_movement():
    def model(x):
        written = x.clone()
        written[:, 1::2], written[0, :, -1] = x[:, :2] * 2, 7
        written.diagonal(1, 1, 2).add_(1)
        return {
            "written": written,
            "moved": [x.flip(0, 2), x.roll((1, -2), (1, 2)), x.repeat(2, 1, 1, 2), x.tril(-1)],
            "cut": [*x.split([1, 4], 2), x[..., -9:9:2], torch.cat([x, x.long(), x[:0]])],
            "padded": [F.pad(x, (2, 1), mode) for mode in ("reflect", "replicate", "circular")],
            "cropped": F.pad(x, (2, -1, 0, 1), value=3),
            "strided": [x.unfold(2, 3, 2), x.mT.as_strided((3, 2), (7, 1), 2), x.diagonal(-1)],
            "sliced": (x * 1)[:, 1:].as_strided((2, 2), (20, 1)),
        }

    check(model, random(2, 4, 5))


def test_indexing():
    def model(x, rows, places):
        mask, put, masked = x > 0, x.clone(), x.clone()
        put[:, rows, rows], masked[mask] = 5, -1
        return {
            "read": [
                x[:, rows],
                x[rows % 2, :, rows],
                x[:, rows[:, None], rows],
                x.gather(2, places),
            ],
            "written": [
                put,
                masked,
                x.masked_scatter(mask, x * 2),
                x.scatter(1, places[:, :1], 2.0),
            ],
            "taken": x.take(rows),
            "added": [x.index_add(1, rows % 4, x[:, :3]), x.scatter_add(2, places, x)],
            "reduced": [
                x.scatter_reduce(2, places, x, kind, include_self=own)
                for kind, own in [("mean", True), ("mean", False), ("amax", False), ("prod", True)]
            ],
            "bags": [
                F.embedding_bag(rows % 4, x[0], torch.tensor([0, 0, 2]), mode=mode)
                for mode in ("sum", "mean", "max")
            ],
        }

    places = torch.randint(4, (2, 3, 4), generator=torch.Generator().manual_seed(0))
    check(model, random(2, 4, 5), torch.tensor([3, -4, 1]), places)


def test_reductions_and_sorting():
    def model(x):
        n, bounds = (x * 2).long(), torch.tensor([-1.0, 0, 1])
        return {
            "sums": [x.sum(), x.mean((0, 2), True), (x > 0).sum(1), n.prod(0), x[0, 0, 0].sum(0)],
            "extremes": [*x.max(1), x.amin(), x.argmax(), (x > 1).any(2), n.all(), *x.cummax(1)],
            "spread": [x.var(1), x.std((0, 1), correction=0), x.norm(3, 1), x.logsumexp(2)],
            "running": [n.cumsum(1), x.cumprod(2), x.softmax(1), x.log_softmax(0)],
            "sorted": [*n.sort(stable=True, descending=True), *x.topk(2, 1, False), *x.median(1)],
            "counted": [torch.histc(x, 4, -1, 1), torch.bucketize(n, bounds, right=True)],
            "distances": [torch.cdist(x, x + 1, 1), torch.pdist(x[0])],
        }

    check(model, random(2, 4, 5))


def test_products_and_attention():
    def model(x, mask):
        attend, fewer, square = F.scaled_dot_product_attention, x[:, :2, :5], x[..., :6] / 4
        ends = torch.tensor([1, 1, 4, 6], dtype=torch.int32)
        return {
            "products": [x @ x[0, 0, 0], torch.einsum("bhqd,bhkd->qk", x, x)],
            "shifted": torch.addmm(x[0, 0, 0, :6], x[0, 0], x[0, 1].T, beta=2, alpha=3),
            "masked": [attend(x, x, x, mask), attend(x[0], x[1], x[0], mask * 2.0, scale=0.1)],
            "grouped": attend(x, fewer, fewer, is_causal=True, enable_gqa=True),
            "bilinear": F.bilinear(x, x[..., :6], x[0].mT),
            "solved": torch.linalg.solve_triangular(square + torch.eye(6), x, upper=True),
            "experts": torch.ops.meshc.grouped_mm(x[1, 0], x[0].mT, ends),
        }

    # The first query sees no key.
    check(model, random(2, 4, 6, 8), torch.ones(6, 6, dtype=torch.bool).tril(-1))


def test_convolutions_pools_and_norms():
    def model(x, w):
        mean, scale = x[0, :, 0, 0], x[1, :, 0, 0].abs()
        return {
            "convolved": [
                F.conv2d(x, w, None, (2, 1), (1, 2), (1, 2), 2),
                F.conv_transpose2d(x, w, mean, 2, 1, 1, 2),
                F.fold(F.unfold(x, 2), (7, 9), 2),
            ],
            "pooled": [
                *F.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True),
                F.avg_pool2d(x, 4, 3, 1, ceil_mode=True),
                F.avg_pool1d(x[0], 3, 2, 1, count_include_pad=False),
                F.adaptive_avg_pool2d(x, (3, 4)),
                *F.adaptive_max_pool2d(x, (3, 4), return_indices=True),
            ],
            "normalised": [
                F.layer_norm(x, (7, 9)),
                F.rms_norm(x, (9,), x[0, 0, 0]),
                F.group_norm(x, 2, scale, mean),
                F.instance_norm(x + 100),
                F.batch_norm(x, mean, scale, scale, mean),
            ],
        }

    check(model, random(2, 4, 7, 9), random(4, 2, 3, 3, seed=1))


def test_a_batch_norm_goes_into_the_convolution_before_it_unless_it_is_extreme():
    def pair(variance):
        norm = nn.BatchNorm2d(4, eps=1e-30)
        norm.running_mean, norm.running_var = random(4), random(4, seed=1).abs() * variance
        return nn.Sequential(nn.Conv2d(4, 4, 3, groups=2), norm)

    module = Function(lambda x, mild, sharp: (mild(x), sharp(x)), mild=pair(1), sharp=pair(1e-14))
    x = random(2, 4, 6, 6)
    captured = capture_model(module, x)
    scaled = [op.node for op in load_model(captured).running_ops() if isinstance(op, ops.MulOp)]

    assert scaled == ["sharp.1"]
    assert_matches(meshc.compile(captured)(x), module(x))


def test_the_backward_ops_of_core_aten():
    def model(x, w):
        settings = [2, 1], [1, 1], [1, 2]
        y, (peaks, places) = F.conv2d(x, w, None, *settings, 2), F.max_pool2d_with_indices(x, 3, 2)
        wanted = [0, 0], 2, [True] * 3
        return [
            aten.convolution_backward(y, x, w, [4], *settings, False, *wanted),
            aten.convolution_backward(x, y, w, [4], *settings, True, *wanted),
            aten.max_pool2d_with_indices_backward(
                peaks, x, [3, 3], [2, 2], [0, 0], [1, 1], False, places
            ),
            aten._adaptive_avg_pool2d_backward(peaks, x),
            aten.avg_pool2d_backward(x[..., :3, :4], x, [4, 4], [3, 3], [1, 1], True, True, None),
            aten.avg_pool2d_backward(x[..., :4, :5], x, [3, 3], [2, 2], [1, 1], False, False, None),
        ]

    check(model, random(2, 4, 7, 9), random(4, 2, 3, 3, seed=1))


def test_resizing_and_sampling():
    def model(x, grid):
        return [
            F.interpolate(x, scale_factor=1.7),
            F.interpolate(x, (5, 13), mode="nearest-exact"),
            F.interpolate(x, scale_factor=(0.6, 1.5), mode="bilinear"),
            F.interpolate(x, (11, 4), mode="bicubic", align_corners=True),
            F.interpolate(x, (3, 12), mode="bicubic", antialias=True),
            F.grid_sample(x, grid, align_corners=False),
            F.grid_sample(x, grid, "bicubic", "reflection", align_corners=True),
        ]

    check(model, random(2, 3, 7, 9), random(2, 3, 4, 2, seed=1))


def test_complex_numbers_and_fourier_transforms():
    def model(x):
        z = torch.view_as_complex(x.view(4, 3, 2)) * torch.polar(x[0, :3].abs(), x[1, :3])
        spectrum = torch.fft.rfft2(x, norm="ortho")
        return [
            torch.view_as_real((z.T.conj() + 1j) / z[0, 0]),
            spectrum.abs(),
            torch.fft.irfft2(spectrum * spectrum, (4, 7)),
            torch.fft.ifft(z, dim=0).imag,
        ]

    check(model, random(4, 6))


@pytest.mark.parametrize("steps", [3, 20])
def test_recurrent_layers(steps):
    torch.manual_seed(0)
    lstm = nn.LSTM(5, 8, 2, batch_first=True, bidirectional=True, proj_size=4)
    layers = {"lstm": lstm, "gru": nn.GRU(5, 6, bias=False), "rnn": nn.RNN(5, 6)}
    check(lambda x, **layers: [f(x) for f in layers.values()], random(steps, steps, 5), **layers)


def test_sizes_that_depend_on_data_are_specialised_on_the_samples():
    module = Function(lambda x, keep: [x[keep] * keep.sum().item(), keep.nonzero()])
    x, keep = random(4, 3), torch.tensor([True, False, True, True])
    with pytest.warns(Note, match="specialised on input 'args_1'"):
        program = meshc.compile(module, inputs=(x, keep))

    assert_matches(program(x + 1, keep), module(x + 1, keep))
    with pytest.raises(meshc.MeshcError, match="args_1"):
        program(x, ~keep)
