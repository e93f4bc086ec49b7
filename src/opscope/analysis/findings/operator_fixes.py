"""What to do about an operator that runs far below its limit."""

import re

import polars as pl

from opscope.analysis.findings.context import Context, ranked
from opscope.model.signature import Tensor

_DRAWS = "bernoulli|normal_|uniform_|random_|exponential_|dropout"
_LARGE_SIDE = 128


def fix_for(context: Context, calls: pl.DataFrame) -> str:
    """For the operator, category, bound and shapes that hold most of the calls' time."""
    name, category, bound = (ranked(calls, column)[0] for column in ("name", "category", "bound"))
    signatures = context.ledger.profile.signatures
    tensors = [tensor for index in ranked(calls, "signature")[:1] for tensor in signatures[int(index)].tensors]
    trains = (context.calls["phase"] == "backward").any()
    is_image = bool(tensors) and len(tensors[0].shape) == 4
    channels_first = is_image and not _is_channels_last(tensors[0])
    if category == "matmul" and bound == "memory":
        weights = "" if trains else " quantize the weights, or"
        return f"The products are thin, and mostly read their weights:{weights} raise the batch."
    if category == "matmul" and not context.on_device and _are_large(tensors):
        return "The matrices are large enough, so look for other work on the cores, or too many threads."
    if category == "matmul":
        return "Use larger or squarer matrices, or batch the small ones."
    if category == "convolution":
        ways = ["channels_last"] * channels_first + ["cudnn.benchmark"] * context.on_device
        return f"Try {', '.join(ways)} or a larger batch." if ways else "Try a larger batch, or wider layers."
    if category == "attention":
        if context.on_device:
            return "Try another back end with torch.nn.attention.sdpa_kernel."
        return "Attend to fewer keys, or with more queries at once."
    if category == "recurrent":
        return "Use a larger batch."
    if "embedding" in name and "backward" in name:
        return "Each pass writes a gradient for the whole table: freeze the embedding, or use sparse gradients."
    if "batch_norm" in name and not trains:
        return "In inference, fold it into the convolution before it."
    if category == "pooling" and channels_first:
        return "Try channels_last."
    if re.search(_DRAWS, name):
        return "Drawing random numbers is slow: use fewer dropouts, or smaller ones."
    if any(map(_is_strided, tensors)):
        return "It reads across its input's layout: keep the last dimension contiguous."
    return "Fuse it with its neighbours, or work in place to spare the allocation."


def _are_large(tensors: list[Tensor]) -> bool:
    """Whether a CPU's matrix kernels have room to reach their rate."""
    sides = [side for tensor in tensors if len(tensor.shape) > 1 for side in tensor.shape[-2:]]
    return min(sides, default=0) >= _LARGE_SIDE


def _is_channels_last(tensor: Tensor) -> bool:
    return len(tensor.shape) == 4 and tensor.shape[1] > 1 and tensor.strides is not None and tensor.strides[1] == 1


def _is_strided(tensor: Tensor) -> bool:
    return bool(tensor.strides and tensor.strides[-1] > 1 and tensor.shape[-1] > 1 and not _is_channels_last(tensor))
