"""PyTorch's private names, any of which another version may lack."""

from operator import attrgetter
from typing import Any

import torch


def private(path: str, fallback: Any) -> Any:
    """What `torch.<path>` names, or the fallback."""
    try:
        return attrgetter(path)(torch)
    except AttributeError:
        return fallback


def do_nothing(*args: object) -> None:
    pass
