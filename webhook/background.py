"""Starts, stops and reports on all background work."""

import logging
import random
import threading
from collections.abc import Callable

from webhook.errors import PodkeelError

logger = logging.getLogger(__name__)

# Does one round of work, and returns the seconds to rest before the next.
Step = Callable[[], float]

_LONGEST_RETRY_SECONDS = 2


class Task:
    """Repeats a step on a thread of its own. A step that fails is logged once and retried."""

    def __init__(self, name: str, step: Step) -> None:
        self.name = name
        # Why the last round failed; empty if it did not.
        self.problem = ""
        self.is_stopped = False
        self._step = step
        self._woken = threading.Event()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def wake(self) -> None:
        self._woken.set()

    def stop(self, wait: float = 0) -> None:
        """The round under way still ends."""
        self.is_stopped = True
        self.wake()
        self._thread.join(wait)

    def _run(self) -> None:
        failures = 0
        while not self.is_stopped:
            self._woken.clear()
            try:
                rest = self._step()
                self.problem, failures = "", 0
            except Exception as error:
                problem = str(error) or repr(error)
                if problem != self.problem and not self.is_stopped:
                    is_bug = not isinstance(error, PodkeelError)
                    logger.error("cannot %s: %s", self.name, problem, exc_info=is_bug)
                self.problem, failures = problem, failures + 1
                rest = min(0.1 * failures, _LONGEST_RETRY_SECONDS) * random.uniform(0.5, 1)
            if not self.is_stopped:
                self._woken.wait(rest)


class Background:
    def __init__(self) -> None:
        self._tasks: list[Task] = []

    def __enter__(self) -> Background:
        return self

    def __exit__(self, *_: object) -> None:
        for task in self._tasks:
            task.stop()

    def repeat(self, name: str, step: Step) -> Task:
        """`name` completes the sentence "cannot ..."."""
        task = Task(name, step)
        self._tasks.append(task)
        task._thread.start()
        return task

    def every(self, seconds: float, name: str, work: Callable[[], object]) -> Task:
        def step() -> float:
            work()
            return seconds

        return self.repeat(name, step)

    def failing(self) -> list[str]:
        return [task.name for task in self._tasks if task.problem and not task.is_stopped]
