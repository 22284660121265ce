"""Words for failures that bring none of their own."""

import signal


def describe(error: BaseException) -> str:
    """Python's own `MemoryError` has no text."""
    if isinstance(error, MemoryError):
        return f"Out of memory. {error}".strip()
    return str(error)


def describe_exit(status: int) -> str:
    """Why a child process ended. A negative status is the signal that ended it."""
    if status < 0 and -status == signal.SIGKILL:
        return "Killed by the system, which most often means that it ran out of memory."
    return f"Crashed with status {status}."
