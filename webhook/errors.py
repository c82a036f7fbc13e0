"""Failures that a user can act on: shown as a message, never as a traceback."""

from webhook.text import printable


class PodkeelError(Exception):
    """The message names the cause."""


class InputError(PodkeelError):
    """Something is wrong in a user's file."""

    def __init__(self, source: str, line: int | None, problem: str) -> None:
        super().__init__(f"{source}:{line}: {problem}" if line else f"{source}: {problem}")
        self.source = source
        self.line = line
        self.problem = problem


class SeveralErrors(PodkeelError):
    """One problem a line."""

    def __init__(self, problems: list[InputError]) -> None:
        super().__init__("\n".join(printable(str(problem)) for problem in problems))
