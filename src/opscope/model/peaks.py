"""What a device can do at best."""

from msgspec import Struct


class Bandwidth(Struct, frozen=True):
    """Bytes per second for working sets of up to `up_to_bytes`; None is main memory."""

    up_to_bytes: int | None
    bytes_per_s: float


class Peaks(Struct, frozen=True, kw_only=True):
    """Dense peak rates, from a data sheet, a measurement or the user."""

    name: str
    source: str
    flops_per_s: dict[str, float]
    """For matrix work, by dtype: float64, float32, tf32, float16, bfloat16, float8, float4, int8, or "any"."""
    bandwidths: tuple[Bandwidth, ...]
    """Smallest working set first."""
    threads: int | None = None
    """The thread count of a measurement on a CPU."""
    overhead_ns: int | None = None
    """The time of an operator that does no work."""

    def flops_for(self, dtype: str | None) -> float | None:
        family = (dtype or "").partition("_")[0].replace("uint", "int")
        rate = self.flops_per_s.get(family, self.flops_per_s.get("any"))
        if rate and self.threads and family != "float64":
            # A CPU's kernel can always widen a narrow dtype, so a lower measured rate is no limit.
            return max(rate, self.flops_per_s.get("float32", 0))
        return rate

    def bandwidth_for(self, working_set_bytes: float) -> float | None:
        fitting = (b for b in self.bandwidths if b.up_to_bytes is None or working_set_bytes <= b.up_to_bytes)
        return next((b.bytes_per_s for b in fitting), None)
