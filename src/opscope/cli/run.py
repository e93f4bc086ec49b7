"""`opscope run`"""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option
from typer.core import TyperCommand

from opscope.cli import options as o
from opscope.cli.messages import print_error, print_exception, print_hint
from opscope.cli.output import deliver
from opscope.model.errors import UsageError

if TYPE_CHECKING:
    from collections.abc import Callable

    from opscope.capture.options import Options
    from opscope.capture.program import Program
    from opscope.cli.destination import Destination

# All that follows the script's name is the script's.
SETTINGS = {"allow_interspersed_args": False}


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """A model file has no arguments of its own, so options may follow it."""
        from opscope.capture.program import Program

        given, _, _ = self.make_parser(ctx).parse_args(list(args))
        if isinstance(words := given.get("program"), list | tuple) and words:
            ctx.allow_interspersed_args = Program(words[0], is_module=bool(given.get("module"))).is_model
        return super().parse_args(ctx, args)


Warmup = Annotated[int, Option(metavar="N", min=0, help="Steps to skip first.")]
Steps = Annotated[int, Option(metavar="N", min=1, help="Steps to record.")]
Stacks = Annotated[bool, Option("--stacks", help="Record the source line of each operator, for --by source.")]


def command(
    program: Annotated[
        list[str], Argument(metavar="SCRIPT [ARGS]...", help="A script and its arguments, a module, or an ONNX model.")
    ],
    module: Annotated[bool, Option("-m", help="Run a module, as python -m does.")] = False,
    warmup: Warmup = 3,
    steps: Steps = 10,
    step_on: Annotated[
        str | None, Option(metavar="RULE", help="What ends a step: optimizer, module:NAME or none. Found by default.")
    ] = None,
    stacks: Stacks = False,
    exit: Annotated[bool, Option("--exit", help="End the program once its steps are recorded.")] = False,
    framework: Annotated[str | None, Option(metavar="NAME", help="Which to record, if the program uses two.")] = None,
    shape: Annotated[
        list[str] | None, Option(metavar="NAME=SIZE", help="For an ONNX model: batch=8, or input_ids=8x128.")
    ] = None,
    by: o.By = None,
    top: o.Top = None,
    sort: o.Sort = None,
    filter: o.Filter = None,
    no_mem: o.NoMem = False,
    device: o.Device = None,
    peak_flops: o.PeakFlops = None,
    peak_bandwidth: o.PeakBandwidth = None,
    format: o.Format = None,
    output: o.Output = None,
    open: o.Open = False,
    force: o.Force = False,
    quiet: o.Quiet = False,
    debug: o.Debug = False,
) -> None:
    """Profile an unmodified program, save the profile and print its report.

    Example: opscope run --by layer train.py --batch-size 32
    """
    from opscope.api.running import rank_of_process
    from opscope.capture.options import Options
    from opscope.capture.program import Program
    from opscope.cli.destination import plan

    target = Program(program[0], tuple(program[1:]), module, tuple(shape or ()))
    if target.args if target.is_model else shape:
        raise UsageError("An ONNX model takes --shape and no arguments, and a script takes no --shape.")
    stacks = stacks or by == "source"
    options = Options(warmup=warmup, steps=steps, step_on=step_on, stacks=stacks, exit=exit, framework=framework)
    view = dict(by=by, top=top, sort=sort, filter=filter, no_mem=no_mem)  # noqa: C408
    view |= dict(device=device, peak_flops=peak_flops, peak_bandwidth=peak_bandwidth)  # noqa: C408
    destination = plan(target.stem, format, output, force, rank_of_process())
    record(target, options, view, destination, open=open, force=force, quiet=quiet, debug=debug)


def record(
    program: "Program",
    options: "Options",
    view: dict[str, Any],
    destination: "Destination",
    *,
    open: bool,
    force: bool,
    quiet: bool,
    debug: bool,
    afterwards: "Callable[[], None] | None" = None,
) -> None:
    """Run, save, report, and exit with the program's status; with 2 if that is 0 and a report was refused."""
    from opscope.api.running import check_view, profile_of, rank_of_process, run
    from opscope.capture.frameworks import NothingRecorded
    from opscope.capture.program import check_program
    from opscope.cli.streams import OwnStreams

    check_program(program)
    check_view(view)
    rank = rank_of_process()
    speaks = not (rank and rank.number)
    streams = OwnStreams(divert=destination.report is None and destination.format != "terminal")
    with run(program, options) as ended, streams.in_use():
        status, saved = ended.status, None
        try:
            profile = profile_of(ended.session, ended.title)

            from opscope.api.recording import Recording

            recording = Recording(profile)
            if path := destination.saved_path(force):
                recording.save(path, force=force, format="opscope")
                saved = destination.shown(path)
            if speaks:
                deliver(recording.report(**view), destination.format, destination.report, force, quiet, open)
            if afterwards and not status:
                afterwards()
        except NothingRecorded as error:
            print_error(str(error))
        except BrokenPipeError:
            pass  # the reader, such as `head`, has had enough
        except Exception as error:
            if debug:
                raise
            print_exception(error)
            status, quiet = status or 2, False
        if saved and speaks:
            whole = str(Path(saved).parent) if rank and Path(saved).stem == "rank0" else saved
            view_hint = "--by layer" if whole == saved else "--by rank"
            print_hint(f"Saved {saved}.  Next: opscope report {shlex.quote(whole)} {view_hint} | -o report.html", quiet)
    raise Exit(status)
