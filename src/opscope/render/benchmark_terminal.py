"""A benchmark's report for the terminal. Markdown shows the same heading and columns."""

import re
import textwrap
from collections.abc import Callable, Sequence

from msgspec import UNSET

from opscope.model.benchmark import BenchmarkReport, BenchmarkRow, Spread
from opscope.model.units import MISSING, counted, duration, number, percent, scaled
from opscope.render.table import Column, Screen, terminal_table
from opscope.render.text import fit, plain

COMPOSED_NOTE = "* composed from other operators"
_LEAST_NAME_WIDTH = 34
_SCREEN_ROWS, _SLOWEST_NAMED = 25, 3


def render(report: BenchmarkReport, screen: Screen) -> str:
    first, *rest = (fit(plain(line), screen.width) for line in heading(report))
    lines = [screen.paint(first, "bold"), *rest]
    if len(report.rows) > _SCREEN_ROWS and not report.setup.source:
        lines += textwrap.wrap(plain(_slowest(report.rows)), screen.width)
    if any(row.status == "ok" for row in report.rows):
        lines += ["", *terminal_table(columns(report), screen, _LEAST_NAME_WIDTH)]
    if report.cut_rows:
        lines.append(f"... {report.cut_rows:,} more")
    if any(row.composed for row in report.rows if row.status == "ok"):
        lines.append(screen.paint(COMPOSED_NOTE, "dim"))
    if missed := not_run(report):
        lines += ["", screen.paint("Not timed, and remarks", "bold")]
        for line in missed:
            lines += textwrap.wrap(plain(line), screen.width, initial_indent=" ", subsequent_indent="    ")
    return "\n".join(lines) + "\n"


def _slowest(rows: Sequence[BenchmarkRow]) -> str:
    """A long table keeps the order in which it ran, so this says where to look."""
    longest_ms = {row.op: row.forward_ms for row in sorted(rows, key=lambda row: row.forward_ms or 0) if row.forward_ms}
    names = sorted(longest_ms, key=longest_ms.__getitem__, reverse=True)[:_SLOWEST_NAMED]
    listed = ", ".join(f"{name} {duration(longest_ms[name])}" for name in names)
    return f"Slowest forward: {listed}. --top N ranks the cases." if names else ""


def heading(report: BenchmarkReport) -> list[str]:
    setup = report.setup
    threads = counted(setup.threads, "thread") if setup.threads else None
    dtypes = ", ".join(dict.fromkeys(row.dtype for row in report.rows if row.dtype))
    statuses = [row.status for row in report.rows]
    tally = [f"{statuses.count(status):,} {status}" for status in ("unsupported", "failed") if status in statuses]
    counts = f"{counted(len({row.op for row in report.rows}), 'operator')}, {counted(len(statuses), 'row')}"
    if report.cut_rows:
        counts = f"{len(statuses):,} of {len(statuses) + report.cut_rows:,} rows"
    noise = "median ± 95% interval" if any(row.forward and row.forward.noise for row in report.rows) else None
    lines = (
        (setup.title, *setup.versions.values(), setup.device or setup.machine, threads),
        (counts, *tally, dtypes, noise),
        (f"In the model: {setup.source}" if setup.source else None,),
    )
    return [" · ".join(filter(None, line)) for line in lines if any(line)]


def not_run(report: BenchmarkReport) -> list[str]:
    """One line for each operator and reason."""
    alike: dict[tuple[str, str, str, str | None], list[BenchmarkRow]] = {}
    for row in report.rows:
        if row.reason:
            alike.setdefault((row.op, row.backend, row.status, row.reason), []).append(row)
    return [
        f"{case_label(rows[0]) if len(rows) == 1 else f'{op} ({len(rows)} cases)'} on {backend}"
        + (f": {reason}" if status == "ok" else f", {status}: {reason}")
        for (op, backend, status, reason), rows in alike.items()
    ]


def columns(report: BenchmarkReport) -> list[Column]:
    rows = [row for row in report.rows if row.status == "ok"]
    backends = list(dict.fromkeys(row.backend for row in report.rows))
    with_dtype = len({row.dtype for row in rows}) > 1 and not report.setup.source
    if len(backends) > 1:
        return _side_by_side(rows, backends, with_dtype)

    def column(title: str, cell: Callable[[BenchmarkRow], str], spare: int = 0) -> Column:
        return Column(title, [cell(row) for row in rows], spare=spare)

    found = [
        column("Operator", lambda row: case_label(row, with_dtype, "*" * row.composed)),
        column("Calls", lambda row: MISSING if row.model_calls is UNSET else f"{row.model_calls:,}", 3),
        column("In model", lambda row: MISSING if row.model_ms is UNSET else duration(row.model_ms)),
        column("Alone" if report.setup.source else "Forward", lambda row: _time(row.forward_ms, row.forward)),
        column("Ratio", lambda row: _times(row.alone_over_model or None)),
        column("Backward", lambda row: _time(row.backward_ms, row.backward)),
        column("p90", lambda row: duration(row.forward.p90_ms if row.forward else None), 6),
        column("p99", lambda row: duration(row.forward.p99_ms if row.forward else None), 7),
        column("Memory", lambda row: scaled(row.peak_bytes, "B"), 4 if report.setup.source else 1),
        column("GFLOP/s", lambda row: number(row.gflops_per_s), 3),
        column("GB/s", lambda row: number(row.gb_per_s), 3),
        column("Of limit", lambda row: percent(row.of_limit), 2),
    ]
    return [found[0], *(column for column in found[1:] if set(column.cells) - {MISSING})]


def _side_by_side(rows: Sequence[BenchmarkRow], backends: Sequence[str], with_dtype: bool) -> list[Column]:
    cases: dict[tuple[str, str | None], dict[str, BenchmarkRow]] = {}
    for row in rows:
        cases.setdefault((row.case, row.dtype), {})[row.backend] = row
    forward, backward, ratios = [], [], []
    for backend in backends:
        own = [case.get(backend) for case in cases.values()]
        cells = [_time(row.forward_ms, row.forward) + "*" * row.composed if row else MISSING for row in own]
        forward.append(Column(f"{backend} fwd", cells))
        cells = [_time(row.backward_ms, row.backward) if row else MISSING for row in own]
        backward.append(Column(f"{backend} bwd", cells, spare=1))
        paired = [row if backends[0] in case else None for row, case in zip(own, cases.values(), strict=True)]
        cells = [_times(row.relative) if row else MISSING for row in paired]
        ratios.append(Column(f"{backend}/{backends[0]}", cells, spare=2))
    names = Column("Operator", [case_label(next(iter(case.values())), with_dtype) for case in cases.values()])
    return [names, *forward, *(column for column in (*ratios[1:], *backward) if set(column.cells) - {MISSING})]


def case_label(row: BenchmarkRow, with_dtype: bool = False, mark: str = "") -> str:
    """opperf's dict of inputs, shortened: {'data': (8, 4), 'axis': 0} reads "8x4 axis=0"."""
    inputs = row.inputs
    if inputs.startswith("{"):
        inputs = re.sub(r"(?<!axis': )\((\d+(?:, \d+)+)\)", lambda shape: shape[1].replace(", ", "x"), inputs)
        inputs = re.sub(r"'(?:data|lhs|rhs|shape)': |[{}]", "", re.sub(r"\((\d+),\)", r"\1", inputs))
        inputs = (
            re.sub(r"(?<=\d), (?=\d[^x ]*[])])", ",", inputs).replace("': ", "=").replace("'", "").replace(", ", " ")
        )
    return " ".join(filter(None, (row.op + mark, row.dtype if with_dtype else None, inputs)))


def _time(time_ms: float | None, spread: Spread | None) -> str:
    if spread is None or spread.noise is None:
        return duration(time_ms)
    noise = f"±{spread.noise:.0%}" if spread.noise < 0.995 else "±big"
    return f"{duration(time_ms)} {noise:>4}"


def _times(ratio: float | None) -> str:
    return MISSING if ratio is None else f"{number(ratio)}x"
