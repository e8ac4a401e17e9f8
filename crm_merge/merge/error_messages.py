"""Turning an exception from a merge or an undo into a refusal that people can read."""

import logging
from typing import TypeVar

from django.core.exceptions import ValidationError
from django.db import DataError, IntegrityError
from django.utils.translation import gettext as _

from crm_merge.errors import FAILED, MergeRefused, Refused, log_failure
from crm_merge.merge import validation

logger = logging.getLogger(__name__)

R = TypeVar("R", bound=Refused)

#: The errors by which records, a host's code or the database refuse a change. Others are bugs.
EXPECTED_ERRORS = (Refused, ValidationError, IntegrityError, DataError)


def as_refusal(kind: type[R], error: Exception) -> R:
    if isinstance(error, kind):
        return error
    if isinstance(error, Refused):
        return kind(str(error), code=error.code, problems=error.problems)
    if isinstance(error, ValidationError):
        return kind.because(validation.problems_from_save(error))
    # The lines after a database error's first quote the records' values.
    cause = str(error).partition("\n")[0][:300]
    if isinstance(error, IntegrityError | DataError):
        return kind(_("The database refused it: %s") % cause, code="constraint")
    log_failure(logger, "A merge failed" if kind is MergeRefused else "An undo failed", error)
    sentence = _("It failed with %(error)s: %(cause)s")
    return kind(sentence % {"error": type(error).__name__, "cause": cause}, code=FAILED)
