"""One run of one side, reduced to what a comparison needs. Profiles and benchmarks both become this."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Entry(NamedTuple):
    """One row of one run."""

    time_ms: float
    samples_ms: tuple[float, ...] = ()
    """Its time in each step, or in each of a benchmark's processes. A summary has none."""
    calls: float | None = None
    flops: float | None = None
    bytes: float | None = None
    peak_bytes: int | None = None
    shapes: tuple[str, ...] | None = None
    """Most time first."""


class Run(NamedTuple):
    title: str
    setup: Mapping[str, str]
    """Its device, threads and versions, as far as it states them."""
    total: Entry
    rows: Mapping[str, Entry]
    step_time: Entry | None = None
    steps: int | None = None
    peak_growth_bytes: int | None = None
    cost_coverage: float | None = None
    warnings: tuple[str, ...] = ()
    probe_ns: int | None = None


class Sides(NamedTuple):
    before: Sequence[Run]
    after: Sequence[Run]
    by: str
    clock: str | None
    """None for benchmarks."""
    on_device: bool
    per_step: bool = False
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def entries_of(runs: Sequence[Run], name: str) -> list[Entry]:
    """A row in each run: no time where a run lacks it, and no entries where all do."""
    if not any(name in run.rows for run in runs):
        return []
    return [run.rows.get(name) or Entry(0.0, (0.0,) * len(run.total.samples_ms), calls=0) for run in runs]
