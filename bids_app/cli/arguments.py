"""The argument parser that all our commands use, and its checked number types."""

import argparse
import sys

from bids_app.errors import ExitCode

TYPE_CHECKING = False  # importing `typing` would be a fifth of the time that --help takes
if TYPE_CHECKING:
    from typing import NoReturn


class Parser(argparse.ArgumentParser):
    """Exits with our own exit codes."""

    def error(self, message: str) -> NoReturn:
        unknown_level = message.startswith("argument analysis_level")
        if message.startswith("unrecognized arguments: --"):
            from difflib import get_close_matches

            flags = [flag for action in self._actions for flag in action.option_strings]
            for flag in get_close_matches(message.split()[2], flags, n=1):
                message += f". Did you mean {flag}?"
        sys.stderr.write(f"{self.prog}: error: {message}\nSee {self.prog} --help.\n")
        sys.exit(ExitCode.UNKNOWN_LEVEL if unknown_level else ExitCode.USAGE)


class Number:
    """An argparse `type` for a number within limits."""

    def __init__(self, kind: type[int] | type[float], minimum: float, maximum: float) -> None:
        self.kind, self.minimum, self.maximum = kind, minimum, maximum

    def __call__(self, text: str) -> float:
        try:
            if self.minimum <= (value := self.kind(text)) <= self.maximum:
                return value
        except ValueError:
            pass
        what = "a whole number" if self.kind is int else "a number"
        raise argparse.ArgumentTypeError(
            f"expected {what} from {self.minimum:,} to {self.maximum:,}, got {text!r}"
        )
