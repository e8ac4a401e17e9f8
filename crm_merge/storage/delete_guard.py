"""Watching the statements that the host's code runs as it deletes a row."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections

from crm_merge import libraries
from crm_merge.errors import MergeRefused
from crm_merge.schema.relations import relations_of
from crm_merge.schema.tables import Table
from crm_merge.storage import catalog
from crm_merge.storage.catalog import bare, name_of

# A table's name may hold spaces, and may follow its schema's.
_NAME = r'(?:"[^"]+"|[\w.])+'
_LOSSES = re.compile(
    rf"\s*(?:DELETE\s+FROM\s+(?P<deleted>{_NAME})"
    rf'|UPDATE (?P<updated>{_NAME}) SET "(?P<column>[^"]+)" = (?:%s|NULL) WHERE)',
    re.IGNORECASE,
)


@contextmanager
def nothing_else_lost(table: Table, staying: Collection[Table]) -> Iterator[Callable[[], None]]:
    """Refuse the merge if deleting one row deletes any other, or unlinks a child.

    It yields the check, which is to be called after each row.
    It reads the statements themselves, so it also sees what a host's hook does. A cascade into a
    history, a view or one of the `staying` tables is left out, so that their rows outlive this one.
    """
    one_row = {name_of(part): 1 for part in table.lineage}
    allowed = dict(one_row)
    links = {(name_of(r.table), r.field.column) for r in relations_of(table)}
    spared = {*map(name_of, staying), *_histories(), *catalog.current().views} - allowed.keys()
    lost: list[str] = []

    def watch(execute: Callable[..., Any], statement: str, *arguments: Any) -> Any:
        found = _LOSSES.match(statement)
        name = bare(found["deleted"] or found["updated"]) if found else ""
        if not found or name not in _host_tables():
            return execute(statement, *arguments)
        if name in spared and (found["deleted"] or (name, found["column"]) in links):
            return execute("SELECT 1 WHERE 1 = 0", (), *arguments[1:])
        result = execute(statement, *arguments)
        if (rows := arguments[-1]["cursor"].rowcount) > 0:
            if found["deleted"]:
                allowed[name] = allowed.get(name, 0) - rows
                if allowed[name] < 0:
                    lost.append(name)
            elif (name, found["column"]) in links:
                lost.append(name)
        return result

    def check() -> None:
        if lost:
            raise MergeRefused(
                f"Deleting the {table.model._meta.verbose_name} would also delete or unlink "
                f"{_host_tables()[lost[0]]}, so nothing was merged. If a delete hook does that, "
                "have it check merge_in_progress().",
                code="guard",
            )
        allowed.update(one_row)

    with connections[DEFAULT_DB_ALIAS].execute_wrapper(watch):
        yield check


@cache
def _histories() -> set[str]:
    return {name for name, model in catalog.model_tables().items() if libraries.why_history(model)}


@cache
def _host_tables() -> dict[str, str]:
    """What to call each table's rows. A library builds its search index again on undo."""
    return {
        name: str(model._meta.verbose_name_plural)
        for name, model in catalog.model_tables().items()
        if model._meta.app_label != "crm_merge" and not libraries.is_search_index(model)
    }
