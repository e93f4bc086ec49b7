"""Reductions, scans, sorts and Fourier transforms."""

import math
from typing import Any

from opscope.costs.formulas.elementwise import elementwise
from opscope.costs.free import aten, with_in_place
from opscope.costs.registry import formula
from opscope.costs.tensors import dtype_named, flat, is_integral, like, traffic
from opscope.model.signature import Argument, Cost, Tensor


def _outputs(x: Tensor, dims: Any, keepdim: Argument) -> int | None:
    """How many elements are left. An absent `dims` means all, but only where the trace records scalars at all."""
    if dims is None and keepdim is None and len(x.shape) > 1:
        return None
    axes = {axis % max(len(x.shape), 1) for axis in ((dims,) if isinstance(dims, int) else dims or ())}
    return math.prod(size for axis, size in enumerate(x.shape) if axis not in axes) if axes else 1


def _reduce(x: Tensor, outputs: int | None, *dtypes: str | None, flops: int = 1) -> Cost:
    moved = None if outputs is None else traffic(x, *(flat(outputs, dtype) for dtype in dtypes))
    return Cost(flops * x.numel, moved, x.dtype)


def _along(x: Tensor, rest: tuple[Argument, ...]) -> int | None:
    """For schemas of either (self, dtype) or (self, dim, keepdim, ...)."""
    return 1 if len(rest) < 2 else _outputs(x, rest[0], rest[1])


def _accumulated(x: Tensor, asked: Argument) -> str | None:
    return dtype_named(asked, "int64" if is_integral(x.dtype) else x.dtype)


@formula(*aten("sum nansum mean nanmean prod"), category="reduction")
def total(x: Tensor, *rest: Argument) -> Cost:
    asked = rest[2] if len(rest) > 2 else rest[0] if len(rest) == 1 else None
    return _reduce(x, _along(x, rest), _accumulated(x, asked))


@formula(*aten("amax amin"), category="reduction")
def extreme(x: Tensor, *rest: Argument) -> Cost:
    return _reduce(x, _along(x, rest), x.dtype)


@formula(*aten("max min median nanmedian mode"), category="reduction")
def extreme_with_index(x: Tensor, *rest: Argument) -> Cost | None:
    if rest and isinstance(rest[0], Tensor):
        return elementwise(x, rest[0])
    return _reduce(x, _along(x, rest), x.dtype, "int64") if rest else _reduce(x, 1, x.dtype)


@formula("aten::aminmax", category="reduction")
def both_extremes(x: Tensor, *rest: Argument) -> Cost:
    return _reduce(x, _along(x, rest), x.dtype, x.dtype, flops=2)


@formula(*aten("argmax argmin"), category="reduction")
def position(x: Tensor, *rest: Argument) -> Cost:
    return _reduce(x, _along(x, rest), "int64")


@formula("aten::count_nonzero", category="reduction")
def count_nonzero(x: Tensor, dims: Argument) -> Cost:
    return _reduce(x, _outputs(x, dims, None), "int64")


@formula(*aten("all any _is_all_true _is_any_true"), category="reduction")
def truth(x: Tensor, *rest: Argument) -> Cost:
    return _reduce(x, _along(x, rest), "bool")


@formula("aten::equal", category="reduction")
def equal(a: Tensor, b: Tensor) -> Cost:
    return Cost(a.numel, traffic(a, b), a.dtype) if a.shape == b.shape else Cost(0, 0, a.dtype)


@formula("aten::logsumexp", category="reduction")
def logsumexp(x: Tensor, *rest: Argument) -> Cost:
    return _reduce(x, _along(x, rest), x.dtype, flops=4)


@formula(*aten("var std"), category="reduction")
def spread(x: Tensor, *rest: Argument) -> Cost:
    return _reduce(x, _along(x, rest[::2]), x.dtype, flops=4)


@formula(*aten("var_mean std_mean"), category="reduction")
def spread_and_mean(x: Tensor, *rest: Argument) -> Cost:
    return _reduce(x, _along(x, rest[::2]), x.dtype, x.dtype, flops=4)


@formula(*aten("linalg_vector_norm norm"), category="reduction")
def norm(x: Tensor, _order: Argument, *rest: Argument) -> Cost:
    return _reduce(x, _along(x, rest), dtype_named(rest[2], x.dtype) if len(rest) > 2 else x.dtype, flops=2)


@formula(*with_in_place("cumsum cumprod"), "aten::logcumsumexp", category="reduction")
def scan(x: Tensor, _dim: Argument, dtype: Argument) -> Cost:
    return _reduce(x, x.numel, _accumulated(x, dtype))


@formula(*aten("cummax cummin"), category="reduction")
def scan_with_index(x: Tensor) -> Cost:
    return _reduce(x, x.numel, x.dtype, "int64")


@formula("aten::sort", category="reduction")
def sort(x: Tensor) -> Cost:
    return _reduce(x, x.numel, x.dtype, "int64", flops=0)


@formula("aten::topk", category="reduction")
def topk(x: Tensor, k: int, dim: int) -> Cost:
    return _reduce(x, x.numel // x.shape[dim] * k, x.dtype, "int64", flops=0)


@formula("aten::isin", category="reduction")
def isin(elements: Tensor, candidates: Argument) -> Cost:
    return Cost(0, traffic(elements, candidates, like(elements, "bool")), elements.dtype)


@formula(*aten("_unique _unique2 unique_dim unique_consecutive"), category="reduction")
def unique(x: Tensor) -> Cost:
    """How much it writes depends on the values."""
    return Cost(0, None, x.dtype)


def _transform(x: Tensor, shape: tuple[int, ...], dims: tuple[int, ...], out: Tensor, per_point: float) -> Cost:
    """The usual 5 N log2 N for complex data, and half that for real."""
    points = math.prod(shape[dim] for dim in dims)
    return Cost(round(per_point * math.prod(shape) * math.log2(points)), traffic(x, out), x.dtype)


_COMPLEX_OF = {"float16": "complex32", "float32": "complex64", "float64": "complex128"}


@formula("aten::_fft_c2c")
def fft(x: Tensor, dims: tuple[int, ...]) -> Cost:
    return _transform(x, x.shape, dims, like(x), 5)


@formula("aten::_fft_r2c")
def real_fft(x: Tensor, dims: tuple[int, ...], _normalization: Argument, one_sided: Argument) -> Cost:
    last = x.shape[dims[-1]]
    outputs = x.numel // last * (last // 2 + 1) if one_sided else x.numel
    return _transform(x, x.shape, dims, flat(outputs, _COMPLEX_OF.get(x.dtype or "")), 2.5)


@formula("aten::_fft_c2r")
def inverse_real_fft(x: Tensor, dims: tuple[int, ...], _normalization: Argument, last: int) -> Cost:
    shape = tuple(last if axis == dims[-1] % len(x.shape) else size for axis, size in enumerate(x.shape))
    real = next((real for real, paired in _COMPLEX_OF.items() if paired == x.dtype), None)
    return _transform(x, shape, dims, Tensor(shape, real), 2.5)
