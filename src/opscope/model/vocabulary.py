"""The fixed words of the model. This module imports nothing, so that `--help` can list them."""

VIEWS = ("op", "kernel", "layer", "shape", "category", "phase", "source", "api", "step")
RANK_VIEW = "rank"  # made from the summaries of whole profiles, where the others group one ledger
ALL_VIEWS = (*VIEWS, RANK_VIEW)

METRICS = ("time", "flops", "bytes", "calls", "memory")

KINDS = ("step", "range", "layer", "source", "op", "api", "kernel", "memcpy", "memset")
DEVICE_KINDS = ("kernel", "memcpy", "memset")

PHASES = ("forward", "backward", "optimizer", "other")

CATEGORIES = (
    "matmul",
    "convolution",
    "attention",
    "recurrent",
    "normalization",
    "elementwise",
    "reduction",
    "pooling",
    "indexing",
    "copy",
    "loss",
    "optimizer",
    "communication",
    "other",
)
# Their multiply-adds can use a device's matrix units, and are what "model FLOPs" counts.
MATRIX_CATEGORIES = ("matmul", "convolution", "attention", "recurrent")

# Rows for time that has no owner.
BEFORE_RECORDING = "(launched before recording)"
NO_OPERATOR = "(no operator)"
OUTSIDE_OPERATORS = "(outside operators)"
UNLISTED = "(unlisted)"
NO_LAYER = "(no layer)"
OPTIMIZER = "(optimizer)"
NO_SOURCE = "(no source)"
NO_STEP = "(no step)"
HELD_BEFORE = "(held before recording)"
PROFILER_OVERHEAD = "(profiler overhead)"

# What a recording writes into a framework's own trace: a range's name starts with one of these.
STEP_MARK = "opscope::step:"
LAYER_MARK = "opscope::layer:"
SOURCE_MARK = "opscope::source:"
GENERATING_MARK = "opscope::generate"
