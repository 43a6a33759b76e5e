"""The errors that users are meant to see, and their exit codes."""

from enum import IntEnum


class ExitCode(IntEnum):
    """From 64 on, those of sysexits.h."""

    INVALID_BIDS = 16
    UNKNOWN_LEVEL = 17
    NOTHING_SELECTED = 18
    USAGE = 64
    BAD_DATA = 65
    MISSING_INPUT = 66
    CANNOT_CREATE = 73
    IO = 74


class InputError(ValueError):
    """Input that cannot be used. The message names the file, the cause and the remedy."""

    exit_code = ExitCode.BAD_DATA

    def __init__(self, message: str, exit_code: ExitCode | None = None) -> None:
        super().__init__(message)
        self.exit_code = exit_code or self.exit_code


class UsageError(InputError):
    exit_code = ExitCode.USAGE


class MissingInput(InputError):
    exit_code = ExitCode.MISSING_INPUT


class NothingSelected(InputError):
    exit_code = ExitCode.NOTHING_SELECTED


class CannotCreate(InputError):
    exit_code = ExitCode.CANNOT_CREATE


class ModelFailure(InputError):
    """A user's own estimator raised an error. A study goes on with the other fits."""


def as_input_error(error: BaseException) -> InputError:
    """Word any failure for a list of failed scans."""
    if isinstance(error, InputError):
        return error
    if isinstance(error, OSError) and error.errno:
        remedy = "Check the free space and the permissions there, and run again."
        return InputError(f"{error.filename or 'A file'}: {error.strerror}. {remedy}", ExitCode.IO)
    return InputError(f"Unexpected {type(error).__name__}: {error}")
