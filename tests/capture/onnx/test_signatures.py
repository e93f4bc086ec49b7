"""Nodes whose FLOPs are worked by hand."""

import pytest

from opscope.capture.onnx.signatures import signature_of
from opscope.costs.registry import cost_of
from opscope.model.signature import Tensor


@pytest.mark.parametrize(
    ("op", "inputs", "result", "attributes", "flops"),
    [
        # 8TBH(I+H), for 5 steps of 2 sequences, 16 inputs and 32 hidden units.
        ("LSTM", [(5, 2, 16), (1, 128, 16), (1, 128, 32), (1, 256)], (5, 1, 2, 32), {}, 8 * 5 * 2 * 32 * 48),
        # The projection to queries, keys and values, and then 4BLSD.
        ("Attention", [(2, 8, 16), (16, 48), (48,)], (2, 8, 16), {}, 2 * 16 * 16 * 48 + 4 * 2 * 8 * 8 * 16),
        ("MatMulNBits", [(1, 4, 64), (32, 2, 16), (64,)], (1, 4, 32), {"K": 64, "N": 32}, 2 * 4 * 64 * 32),
    ],
)
def test_fused_nodes(op, inputs, result, attributes, flops):
    tensors = [Tensor(shape, "float32") for shape in inputs]
    assert cost_of(signature_of(op, tensors, [Tensor(result, "float32")], attributes)).flops == flops
