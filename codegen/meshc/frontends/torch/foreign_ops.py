"""Stand-ins for the custom ops of other libraries, so that a file loads without its library."""

import torch

SUBSTITUTES = {
    "torch.ops.transformers.grouped_mm_fallback.default": "torch.ops.meshc.grouped_mm.default"
}


def grouped_mm(input: torch.Tensor, weight: torch.Tensor, offs: torch.Tensor) -> torch.Tensor:
    """Multiplies the rows up to each offset by that group's matrix. Later rows give zeros."""
    result, start = input.new_zeros(len(input), weight.shape[2]), 0
    for matrix, end in zip(weight, offs.tolist(), strict=True):
        result[start:end], start = input[start:end] @ matrix, end
    return result


def _result_of_grouped_mm(
    input: torch.Tensor, weight: torch.Tensor, offs: torch.Tensor
) -> torch.Tensor:
    return input.new_empty(input.shape[0], weight.shape[2])


torch.library.custom_op("meshc::grouped_mm", grouped_mm, mutates_args=()).register_fake(
    _result_of_grouped_mm
)
