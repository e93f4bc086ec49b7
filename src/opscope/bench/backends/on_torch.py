"""PyTorch, eager or compiled."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from importlib import import_module
from itertools import accumulate
from time import perf_counter
from types import SimpleNamespace
from typing import Any

import torch

from opscope.bench.backends.base import FLUSH_BYTES, Backend, Upstream, replaced
from opscope.bench.checking import as_tuple
from opscope.bench.protocol import Target, Unsupported
from opscope.bench.timer import Call

_LEAST_HOLD_SECONDS = 1e-4
_MOST_HOLD_SECONDS = 2e-2
_CYCLES_PER_SECOND = 2e9
_LEGACY_PROFILER = ("_profiler_enabled", "_enable_profiler_legacy", "_disable_profiler_legacy")


class Framework(Backend):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self.version = f"PyTorch {torch.__version__}"
        self.device = torch.device("cuda", self.gpu_index) if self.on_gpu else torch.device("cpu")
        self.namespace = SimpleNamespace(**vars(torch) | {"F": torch.nn.functional, "on": {}})
        self._hold_seconds = _LEAST_HOLD_SECONDS
        self._flush = None
        if self.on_gpu:
            if self.gpu_index >= torch.cuda.device_count():
                raise Unsupported(f"{self.version} finds no device {target.device}")
            self.gpu_name = torch.cuda.get_device_name(self.device)
            if target.flush_l2:
                self._flush = torch.empty(FLUSH_BYTES, dtype=torch.uint8, device=self.device)

    def own_process(self) -> None:
        if self.target.threads:
            torch.set_num_threads(self.target.threads)
        if self.on_gpu:
            torch.cuda.set_device(self.device)

    def use_dtype(self, dtype: str) -> None:
        self.namespace.on = {"dtype": getattr(torch, dtype), "device": self.device}

    def upload(self, values: Any, dtype: str) -> Any:
        return torch.from_numpy(values).to(self.device, getattr(torch, dtype), copy=True)

    def download(self, tensor: Any) -> Any:
        if not isinstance(tensor, torch.Tensor):
            return super().download(tensor)
        tensor = tensor.detach().cpu().to_dense()
        return (tensor.float() if tensor.is_floating_point() and tensor.itemsize < 4 else tensor).numpy(force=True)

    def is_learnable(self, value: Any) -> bool:
        return isinstance(value, torch.Tensor) and value.is_floating_point()

    def without_gradients(self) -> AbstractContextManager[object]:
        scope: AbstractContextManager[object] = torch.no_grad()
        return scope

    def _prepared(self, function: Callable[..., Any]) -> Any:
        if not self.target.compiled:
            return function
        # Every case shares the frame below, and would use up its limit of recompilations.
        torch.compiler.reset()
        # A donated buffer is overwritten by the first backward pass.
        with suppress(ImportError, AttributeError):
            import_module("torch._functorch.config").__setattr__("donated_buffer", False)
        return torch.compile(lambda *inputs: function(*inputs), dynamic=False)

    def forward(self, function: Callable[..., Any], inputs: Sequence[Any], as_given: bool = False) -> Call:
        return partial(self._prepared(function), *inputs)

    def backward(
        self, function: Callable[..., Any], inputs: Sequence[Any], learned: Sequence[int], upstream: Upstream
    ) -> Call:
        leaves = [inputs[index].detach().requires_grad_() for index in learned]
        with torch.enable_grad():
            output = as_tuple(self._prepared(function)(*replaced(inputs, learned, leaves)))[0]
        if not getattr(output, "requires_grad", False):
            raise Unsupported("its result has no gradient")
        if isinstance(function, torch.nn.Module):
            leaves += [parameter for parameter in function.parameters() if parameter.requires_grad]
        incoming = torch.from_numpy(upstream(tuple(output.shape))).to(output, copy=True)
        if not hasattr(torch.autograd.graph, "_engine_run_backward"):
            return partial(torch.autograd.grad, output, leaves, incoming, retain_graph=True, allow_unused=True)
        # What torch.autograd.grad calls, after checks that would count in every call's time and that import SymPy.
        options = {"keep_graph": True, "create_graph": False, "allow_unreachable": True, "accumulate_grad": False}
        return partial(
            torch.autograd.graph._engine_run_backward, (output,), (incoming,), inputs=tuple(leaves), **options
        )

    def wait(self) -> None:
        if self.on_gpu:
            torch.cuda.synchronize(self.device)

    def seconds(self, call: Call, loops: int) -> float:
        if not self.on_gpu:
            return super().seconds(call, loops)
        with torch.cuda.device(self.device):
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            if self._flush is not None:
                self._flush.zero_()
            # The stream is held while the host launches, so that the events time the kernels and not the launches.
            if hasattr(torch.cuda, "_sleep"):
                torch.cuda._sleep(int(self._hold_seconds * _CYCLES_PER_SECOND))
            began = perf_counter()
            start.record()
            for _ in range(loops):
                call()
            end.record()
            self._hold_seconds = min(max(1.5 * (perf_counter() - began), _LEAST_HOLD_SECONDS), _MOST_HOLD_SECONDS)
            end.synchronize()
        return float(start.elapsed_time(end)) / 1e3

    def peak_bytes(self, call: Call) -> int | None:
        if self.on_gpu:
            self.wait()
            held = torch.cuda.memory_allocated(self.device)
            torch.cuda.reset_peak_memory_stats(self.device)
            call()
            return int(torch.cuda.max_memory_allocated(self.device) - held)
        if not all(hasattr(torch.autograd, name) for name in _LEGACY_PROFILER):
            return None
        if torch.autograd._profiler_enabled():  # a profiler started inside another empties the outer one
            return None
        # The older profiler starts at once and prints nothing, where Kineto's first start takes seconds.
        config = import_module("torch.autograd.profiler_legacy").profile(profile_memory=True).config()
        torch.autograd._enable_profiler_legacy(config)
        try:
            call()
        finally:
            threads = torch.autograd._disable_profiler_legacy()
        changes = (event.cpu_memory_usage() for events in threads for event in events if event.kind() == "memory_alloc")
        return int(max(accumulate(changes, initial=0)))
