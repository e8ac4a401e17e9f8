"""Check a list against the stored records, without storing it."""

import os
from collections.abc import Mapping
from typing import IO

from django.core.exceptions import PermissionDenied
from django.db.models import Model
from django.utils.translation import gettext as _

from crm_merge import access
from crm_merge.imports.readers.files import reading
from crm_merge.imports.results import Options
from crm_merge.jobs.runner import Progress
from crm_merge.list_checks.checking import check
from crm_merge.list_checks.results import CheckedList
from crm_merge.models import Confidence
from crm_merge.registry import get_schema
from crm_merge.schema.schema import Schema

#: The rows are matched against each other, so they are all held in memory.
MAX_ROWS = 500_000
#: The limit for a check that must end within a web request.
MAX_ROWS_IN_REQUEST = 25_000


def may_check(user: access.User, schema: Schema) -> bool:
    return access.allowed(user, "review") or access.may_view_model(user, schema)


def require_check(user: access.User, schema: Schema) -> None:
    if not may_check(user, schema):
        raise PermissionDenied(_("Ask an administrator for permission to view these records."))


def check_list(
    model: type[Model],
    file: str | os.PathLike[str] | bytes | IO[bytes],
    *,
    confidence: str = Confidence.POSSIBLE,
    mapping: Mapping[str, str] | None = None,
    sheet: str = "",
    encoding: str = "",
    date_order: str = "",
    max_rows: int = MAX_ROWS,
    user: access.User = None,
    progress: Progress | None = None,
) -> CheckedList:
    """Find what `find_duplicates()` would for each row of a file, and the rows that repeat.

    Nothing is stored. Raises Refused, with the code "bad_file", if the file cannot be read.
    """
    schema = get_schema(model)
    require_check(user, schema)
    options = Options(sheet=sheet, encoding=encoding, date_order=date_order, mapping=mapping or {})
    with reading(file, options) as opened:
        return check(opened, schema, confidence, user, max_rows, progress)
