"""The exceptions that actions raise, and logging that keeps record data out of the log."""

import logging
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Self

from django.db import IntegrityError

from merge_rules import Problem

if TYPE_CHECKING:
    from crm_merge.merge.plan import Plan

#: The code of a refusal that was caused by an unexpected error.
FAILED = "failed"


class Refused(Exception):
    """An action was refused and changed nothing. `code` is stable; the message is for people."""

    def __init__(
        self, message: str, *, code: str = "refused", problems: Sequence[Problem] = ()
    ) -> None:
        super().__init__(message)
        self.code = code
        self.problems = list(problems) or [Problem(code=code, field=None, message=str(message))]

    @classmethod
    def because(cls, problems: Sequence[Problem]) -> Self:
        """Build a refusal with the first problem's code and all the problems' messages."""
        message = " ".join(dict.fromkeys(problem.message for problem in problems))
        return cls(message, code=problems[0].code, problems=problems)


class MergeRefused(Refused):
    """The records were not merged. `plan` is the current plan, where one could be made."""

    plan: "Plan | None" = None


class UndoRefused(Refused):
    """The merge was not undone."""


class RecordMergedAway(IntegrityError):
    """A save would have brought back a record that a merge removed."""


class TaskFailed(Exception):
    """Raised in place of a task's own error, whose text Celery would log and store."""


@contextmanager
def withholding_error_text(logger: logging.Logger, what: str) -> Iterator[None]:
    """Log any error without its text, and raise `TaskFailed` instead."""
    try:
        yield
    except Exception as error:
        log_failure(logger, f"{what} failed", error)
        raise TaskFailed(f"{what} failed with {type(error).__name__}.") from None


def log_failure(logger: logging.Logger, what: str, error: BaseException) -> None:
    """Log an error's type and traceback, but not its text, which may quote a record."""
    frames = "".join(traceback.format_tb(error.__traceback__)).rstrip()
    logger.error("%s: %s.\n%s", what, type(error).__name__, frames)
