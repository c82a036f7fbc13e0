"""Failures that a user can act on: shown as a message, never as a traceback."""


class PodkeelError(Exception):
    """The message names the cause."""


class InputError(PodkeelError):
    """Something is wrong in a user's file."""

    def __init__(self, source: str, line: int | None, problem: str) -> None:
        super().__init__(f"{source}:{line}: {problem}" if line else f"{source}: {problem}")
        self.source = source
        self.line = line
        self.problem = problem
