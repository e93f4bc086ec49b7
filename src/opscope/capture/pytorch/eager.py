"""Ranges in the trace, and callbacks that torch.compile leaves alone."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import torch

from opscope.capture.pytorch.private import private
from opscope.capture.sources import OpenRange
from opscope.model.vocabulary import STEP_MARK

_Function = TypeVar("_Function", bound=Callable[..., Any])
# The private one costs a third as much.
_Range = private("_C._profiler._RecordFunctionFast", torch.profiler.record_function)


def open_range(name: str) -> OpenRange:
    opened: Any = _Range(name)
    opened.__enter__()
    return opened  # type: ignore[no-any-return]


def leave_mark(name: str) -> None:
    open_range(STEP_MARK + name).__exit__(None, None, None)


def never_compiled(function: _Function) -> _Function:
    """Dynamo would take a callback that fires under a compiled function for a frame of the program's own.

    `torch.compiler.disable` does the same, but imports all of Dynamo and breaks the graph of a caller.
    """
    frames = private("_C._dynamo.eval_frame", None)
    with suppress(AttributeError):
        if hasattr(frames, "set_code_exec_strategy"):
            skip = frames._FrameAction.SKIP
            frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
        else:
            frames.skip_code(function.__code__)
    return function
