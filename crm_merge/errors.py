"""Refusals: each has a stable code and a sentence, and means that nothing was changed."""

import logging
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Self

from django.db import IntegrityError

from merge_rules import Problem

if TYPE_CHECKING:
    from crm_merge.merge.plan import Plan

#: The code of a refusal that stands for an unexpected error.
FAILED = "failed"


class Refused(Exception):
    """An action declined to act."""

    def __init__(
        self, message: str, *, code: str = "refused", problems: Sequence[Problem] = ()
    ) -> None:
        super().__init__(message)
        self.code = code
        self.problems = list(problems) or [Problem(code=code, field=None, message=str(message))]

    @classmethod
    def because(cls, problems: Sequence[Problem]) -> Self:
        """Refuse under the first problem's code, with every problem's sentence."""
        message = " ".join(dict.fromkeys(problem.message for problem in problems))
        return cls(message, code=problems[0].code, problems=problems)


class MergeRefused(Refused):
    """The records were not merged. `plan` is the current plan, where one could be made."""

    plan: "Plan | None" = None


class UndoRefused(Refused):
    """The merge stands."""


class RecordMergedAway(IntegrityError):
    """A save would have brought back a record that a merge removed."""


class TaskFailed(Exception):
    """Stands in for a task's error, whose own text Celery would log and store."""


@contextmanager
def withholding_error_text(logger: logging.Logger, what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log_failure(logger, f"{what} failed", error)
        raise TaskFailed(f"{what} failed with {type(error).__name__}.") from None


def log_failure(logger: logging.Logger, what: str, error: BaseException) -> None:
    """Log an error's type and traceback, but not its text, which may quote a record."""
    frames = "".join(traceback.format_tb(error.__traceback__)).rstrip()
    logger.error("%s: %s.\n%s", what, type(error).__name__, frames)
