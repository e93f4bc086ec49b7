"""One recording: when the profiler runs, and which of its steps are kept.

The profiler starts with the framework, and the warm-up is cut from its trace afterwards. So a program with few
steps or none still has a profile, and the allocator has seen the tensors that the recorded steps release.
"""

import _thread
import os
import platform
import shutil
import tempfile
import threading
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

from opscope.capture import bound
from opscope.capture.frameworks import Capture, ImportWatch, NothingRecorded, attach
from opscope.capture.options import Options
from opscope.capture.speed import time_probe_ns
from opscope.capture.steps import Rule, Step, StepFinder
from opscope.model.units import counted

if TYPE_CHECKING:
    from opscope.model.profile import Profile

MAX_TAKES = 5
# How many steps to wait for a profiler that the program itself is using.
MAX_WAIT_STEPS = 1000


class Enough(SystemExit):
    """Ends the program once its steps are recorded."""


@dataclass
class Take:
    """One unbroken run of the profiler. There is another only if this one had to stop too early."""

    folder: Path
    first_mark: int
    last_mark: int = -1
    saw_layers: bool = False
    cut_short: str | None = None

    def holds(self, step: Step) -> bool:
        start, end = step.start.mark, step.end.mark
        return start is not None and end is not None and self.first_mark <= start and end <= self.last_mark


class Session:
    def __init__(self, options: Options, from_start: bool = False) -> None:
        self.options = options
        self.finder = StepFinder(options, self._on_step, self._mark, from_start)
        self._from_start = from_start
        self.exited = False
        self.warnings: list[str] = []
        self._imports = ImportWatch(options.framework, self._attach)
        self._capture: Capture | None = None
        self._takes: list[Take] = []
        self._running: Take | None = None
        self._bound: bound.Bound | None = None
        self._marks = 0
        self._facts: dict[str, str] = {}
        self._probes_ns: list[int] = []
        self._exit_due = self._closed = False
        self._pid, self._thread = os.getpid(), threading.current_thread()

    @property
    def in_own_process(self) -> bool:
        return os.getpid() == self._pid

    def open(self) -> None:
        self._imports.start()

    def close(self) -> None:
        self._closed = True
        self._imports.stop()
        if self._capture and self.in_own_process:
            try:
                self._stop()
            finally:
                self._capture.detach()

    def discard(self) -> None:
        """Delete the traces."""
        for take in self._takes if self.in_own_process else ():
            shutil.rmtree(take.folder, ignore_errors=True)

    def layer_called(self, outermost: bool) -> None:
        if outermost:
            self.check_exit()
            if not self._running and not any(take.saw_layers for take in self._takes) and not self.finder.steps:
                self.restart()
        if self._running and self._bound:
            self._running.saw_layers = True
            self._bound.layer_calls += 1

    def check_exit(self) -> None:
        if self._exit_due:
            self._exit_due, self.exited = False, True
            if self._thread is threading.main_thread() is not threading.current_thread():
                _thread.interrupt_main()
            raise Enough(0)

    def interrupt(self, reason: str) -> None:
        if self._running:
            self._running.cut_short = reason
            self._stop()

    def restart(self) -> None:
        if not self.finder.steps:
            self._stop()
            if self._start():
                self.finder.start()

    def _attach(self, framework: str) -> None:
        self._capture = attach(framework, self)
        self._start(eagerly=self.options.step_on != "none")
        self.finder.start()

    def _start(self, eagerly: bool = False) -> bool:
        if self._closed or len(self._takes) >= MAX_TAKES or not self._capture or not self._capture.start(eagerly):
            return False
        self._running = Take(Path(tempfile.mkdtemp(prefix="opscope-")), self._marks + 1)
        self._takes.append(self._running)
        self._bound = bound.Bound(lambda limit: self.interrupt(f"it reached its bound of {limit} with no step ending"))
        return True

    def _stop(self) -> None:
        take, self._running = self._running, None
        if take and self._capture and self._bound:
            self._bound.cancel()
            self._capture.stop(take.folder)

    def _mark(self) -> int | None:
        take, number = self._running, self._marks + 1
        if not (take and self._capture):
            return None
        self._marks = number
        self._capture.mark(number)
        if self._running is not take:  # the bound, or another thread, stopped it meanwhile
            return None
        take.last_mark = number
        return number

    def _on_step(self) -> bool:
        if self._capture is None or self._closed:
            return False
        count, warmup = len(self.finder.steps), self.options.warmup
        self._facts = dict(self._capture.facts)
        recorded = len(self._recorded(self._takes[-1])) if self._takes else 0
        waited_too_long = not self._running and count > warmup + MAX_WAIT_STEPS
        if recorded >= self.options.steps or (recorded and not self._running) or waited_too_long:
            self._probes_ns.append(time_probe_ns())
            self._finish_rule(self._capture)
            return True
        started = not self._running and (count >= warmup or count == 1) and self._start()
        if not (self._running and self._bound):
            return False
        self._bound.renew(bound.RECORDED_STEP if count >= warmup else bound.PROVISIONAL)
        if count == warmup:
            self._capture.warmed_up()
            self._probes_ns = [time_probe_ns()]
        return started or count == warmup

    def _finish_rule(self, capture: Capture) -> None:
        self.finder.settle()
        # These may be the forward passes of an evaluation or an accumulation, before the optimizer's first step.
        if self.finder.rule == Rule.MODULE and self.options.step_on is None and capture.will_train():
            if self._bound:
                self._bound.renew(bound.PROVISIONAL)
            return
        self._stop()
        self._exit_due = self.options.exit

    def _held(self, take: Take) -> dict[int, Step]:
        return {number: step for number, step in enumerate(self.finder.steps, 1) if take.holds(step)}

    def _recorded(self, take: Take) -> dict[int, Step]:
        after_warmup = [item for item in self._held(take).items() if item[0] > self.options.warmup]
        return dict(after_warmup[: self.options.steps])

    def _best_take(self) -> tuple[Capture, Take]:
        if self._capture is None:
            names = " or ".join(self._imports.names)
            raise NothingRecorded(f"Nothing was recorded: the program never imported {names} in this process.")
        if not self._takes:
            raise NothingRecorded(
                "Nothing was recorded: the program used no GPU, module or optimizer, or ran its own profiler "
                "throughout. To record from the first import, pass --step-on none."
            )
        best = max(reversed(self._takes), key=lambda take: (len(self._recorded(take)), len(self._held(take))))
        return self._capture, best

    def profile(self) -> "Profile":
        """Read the best take. Call it after `close`."""
        from opscope.capture.window import cut_to_steps
        from opscope.costs.registry import with_user_costs

        capture, take = self._best_take()
        recorded = self._recorded(take)
        steps = recorded or self._held(take)
        try:
            profile = capture.read(take.folder, partial(cut_to_steps, steps=steps, only_steps=bool(recorded)))
        except NothingRecorded as error:
            raise NothingRecorded(" ".join([str(error), *self._imports.rivals()])) from None
        if len(recorded) < self.options.steps and not self._from_start:
            profile = profile.with_warnings(*self._imports.rivals())
        before = self.finder.steps[: min(steps) - 1] if steps else []
        profile = profile.with_meta(
            step_rule=self.finder.rule_words if steps else None,
            warmup_ns=tuple(step.end.time_ns - step.start.time_ns for step in before),
            probe_ns=round(fmean(self._probes_ns)) if self._probes_ns else None,
            facts=profile.meta.facts | (self._facts or capture.facts) | {"python": platform.python_version()},
        )
        profile = replace(profile, signatures=with_user_costs(profile.signatures))
        return profile.with_warnings(*self.warnings, *self._shortfall(take, len(recorded), len(steps)))

    def _shortfall(self, take: Take, recorded: int, shown: int) -> list[str]:
        options, ran = self.options, counted(len(self.finder.steps), "step")
        if recorded >= options.steps:
            return []
        if take.cut_short:
            kept = counted(shown, "step") + ("" if recorded else " of warm-up") if shown else "what ran until then"
            return [f"The recording stopped early, because {take.cut_short}. The profile holds {kept}."]
        if not shown and take is not self._takes[0] and (reason := self._takes[0].cut_short):
            return [f"The profile lacks the program's beginning: the recording started again after {reason}."]
        if recorded:
            return [f"The program ran only {ran}, so after warm-up {recorded} of {options.steps} could be recorded."]
        if self.finder.steps:
            return [
                f"The program ran only {ran}, and warm-up takes {options.warmup}, so the profile holds all that ran, "
                "one-time work included. Run more steps, or lower --warmup."
            ]
        if options.step_on == "none":
            return []
        cause = {None: "No optimizer stepped and no model was called twice", "optimizer": "No optimizer stepped"}.get(
            options.step_on, f"No module with the path or class {options.module_name} was called"
        )
        return [f"{cause}, so there are no steps, and the profile is the whole run."]
