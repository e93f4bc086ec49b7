"""A true account of host memory.

The CPU allocator reports only blocks that it made while profiling, and none of NumPy's. So the live tensors are
counted as well, and their release is watched.
"""

import weakref
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import torch

from opscope.capture.pytorch.eager import leave_mark, never_compiled
from opscope.capture.pytorch.private import private

if TYPE_CHECKING:
    import polars as pl

    from opscope.model.profile import Profile


class Storages:
    """The storages seen alive during one run of the profiler."""

    def __init__(self) -> None:
        self._counts: list[dict[int, int]] = []
        self._watched: dict[int, weakref.ref[Any]] = {}

    def count(self, objects: Iterable[object]) -> None:
        sizes: dict[int, int] = {}
        reach = 0
        for storage in sorted(_host_storages(objects), key=lambda storage: (storage.data_ptr(), -storage.nbytes())):
            address, end = storage.data_ptr(), storage.data_ptr() + storage.nbytes()
            if end > reach:  # storages made from slices of one NumPy array overlap
                sizes[address], reach = end - max(address, reach), end
                self._watched.setdefault(address, weakref.ref(storage, self._releaser(address)))
        leave_mark(f"count {len(self._counts)}")
        self._counts.append(sizes)

    def stop(self) -> None:
        self._watched.clear()

    def _releaser(self, address: int) -> Any:
        @never_compiled
        def released(_: object) -> None:
            if self._watched.pop(address, None):
                leave_mark(f"released {address}")

        return released

    def accounted(self, profile: "Profile") -> "Profile":
        """Merge the counts into the allocator's events. Each event sets a block's size, so none counts twice."""
        import polars as pl

        from opscope.model.profile import MEMORY, conform, table_of

        on_host = pl.col("device").is_null()
        reported = profile.memory.filter(on_host)
        seen, counted_ns = [], []
        for name, time_ns, track in profile.spans.filter(kind="step").select("name", "start_ns", "track").iter_rows():
            word, _, number = name.partition(" ")
            sizes = {int(number): 0} if word == "released" else {}
            if word == "count":
                sizes = _outside_blocks(self._counts[int(number)], reported.filter(pl.col("time_ns") <= time_ns))
            seen += [{"time_ns": time_ns, "track": track, "address": at, "bytes": size} for at, size in sizes.items()]
            counted_ns += [time_ns] if name == "count 0" else []
        events = pl.concat([reported, table_of(seen, MEMORY)]).sort("time_ns", maintain_order=True)
        size = pl.col("bytes").clip(0)
        # The release of a block that was never seen shows that it was there from the start.
        unseen = pl.when(size.shift().over("address").is_null()).then(-pl.col("bytes").clip(None, 0)).otherwise(0)
        events = events.with_columns(unseen=unseen, bytes=size - size.shift().over("address").fill_null(unseen))
        at_start = pl.col("time_ns") <= min(counted_ns)
        held = events.select(pl.col("unseen").sum() + pl.col("bytes").filter(at_start).sum()).item()
        host = conform(events.filter(~at_start, pl.col("bytes") != 0), MEMORY)
        memory = pl.concat([host, profile.memory.filter(~on_host)]).sort("time_ns", maintain_order=True)
        return replace(profile, memory=memory).with_meta(held_bytes=held)


def _outside_blocks(sizes: dict[int, int], events: "pl.DataFrame") -> dict[int, int]:
    """A mapped file is reported as one block, and the weights that were loaded from it are storages within that."""
    alive = events.drop_nulls("address").unique("address", keep="last", maintain_order=True)
    blocks = sorted((address, address + size) for address, size in alive.select("address", "bytes").rows() if size > 0)

    def is_inside(address: int) -> bool:
        place = bisect_left(blocks, (address,))
        return place > 0 and address < blocks[place - 1][1]

    return {address: size for address, size in sizes.items() if not is_inside(address)}


def _host_storages(objects: Iterable[Any]) -> Iterator[Any]:
    with private("_C.DisableTorchFunction", nullcontext)():
        for thing in objects:
            # A subclass that dispatches for itself, such as a fake tensor, has no memory of its own.
            if not issubclass(type(thing), torch.Tensor) or _dispatches(type(thing)):
                continue
            # A gradient has no Python object until it is asked for.
            for tensor in (thing, thing.grad if thing.is_leaf else None):
                with suppress(RuntimeError, NotImplementedError):  # sparse and opaque tensors have no storage
                    if tensor is not None and tensor.is_cpu and (storage := tensor.untyped_storage()).data_ptr():
                        yield storage


def _dispatches(kind: Any) -> bool:
    return bool(kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__)
