"""Errors that a user can act on, each with its exit status in the BIDS execution specification."""

from collections.abc import Iterator
from contextlib import contextmanager


class SmoreError(Exception):
    """A fault in what the user gave. The message is one line that names the cause."""

    exit_status = 1


class InvalidDatasetError(SmoreError):
    exit_status = 16


class UnknownLevelError(SmoreError):
    exit_status = 17


class NothingSelectedError(SmoreError):
    exit_status = 18


class UsageError(SmoreError):
    exit_status = 64


class BadDataError(SmoreError):
    exit_status = 65


class UnsuitableScanError(BadDataError):
    """A sound image that is not a thick-slice scan. A dataset run skips it and does not fail."""


class MissingInputError(SmoreError):
    exit_status = 66


class OutputError(SmoreError):
    exit_status = 73


def one_line(error: BaseException) -> str:
    """The message of any exception, without line breaks."""
    return " ".join(str(error).split()) or type(error).__name__


@contextmanager
def about(subject: object) -> Iterator[None]:
    """Put the name of a file in front of any `SmoreError` that does not already give it."""
    try:
        yield
    except SmoreError as error:
        if str(subject) in str(error):
            raise
        raise type(error)(f"{subject}: {error}") from None
