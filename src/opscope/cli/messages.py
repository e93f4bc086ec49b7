"""Progress, warnings and errors, which all go to standard error."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager

from opscope.model.errors import OpscopeError
from opscope.render.text import plain


def print_error(message: str) -> None:
    print(f"opscope: {plain(message.strip())}", file=sys.stderr)


def print_exception(error: Exception) -> None:
    known = isinstance(error, OpscopeError)
    print_error(str(error) if known else f"{type(error).__name__}: {error}. Pass --debug for the traceback.")


def print_warnings(warnings: Iterable[str], quiet: bool) -> None:
    for warning in () if quiet else warnings:
        print(f"warning: {plain(warning)}", file=sys.stderr)


def print_hint(hint: str, quiet: bool) -> None:
    if not quiet:
        print(plain(hint), file=sys.stderr)


@contextmanager
def progress_bar(label: str, quiet: bool, least_total: int = 0) -> Iterator[Callable[[int, int], None] | None]:
    """A callback of (done, total) that draws a bar on a terminal, for a total of `least_total` or more."""
    if quiet or not sys.stderr.isatty():
        yield None
        return
    with ExitStack() as stack:
        update: Callable[[int, int], None] | None = None

        def advance(done: int, total: int) -> None:
            nonlocal update
            if total >= least_total:
                update = update or _start_bar(label, stack)
                update(done, total)

        yield advance


def _start_bar(label: str, stack: ExitStack) -> Callable[[int, int], None]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True, refresh_per_second=8))
    task = bar.add_task(escape(plain(label)))
    return lambda done, total: bar.update(task, completed=done, total=total)
