"""How fast the machine is at this moment, so that a comparison can tell its drift from a change in the program."""

from statistics import median_low
from time import perf_counter_ns

_ROUNDS = 9
_SCRAMBLED = tuple(index * 2654435761 % 4001 / 4001 for index in range(4000))


def time_probe_ns() -> int:
    """The time of a fixed job of about a millisecond. It runs in C, so a tracer of Python doesn't slow it."""
    times_ns = []
    for _ in range(_ROUNDS):
        began = perf_counter_ns()
        sorted(_SCRAMBLED)
        sum(range(30_000))
        times_ns.append(perf_counter_ns() - began)
    return median_low(times_ns)
