"""Reading chains of links within one table, such as `reports_to`, in one query for any depth."""

from collections.abc import Iterable
from typing import Any

from django.db import DEFAULT_DB_ALIAS
from django.db.models.expressions import RawSQL

from crm_merge.schema.tables import Table
from crm_merge.storage.chunking import chunks

# UNION ends a loop. The step is a subquery rather than a join, so that it always uses the index.
# The COALESCE only leaves out nulls, in a way that makes PostgreSQL expect few rows: otherwise it
# spends longer on compiling the query (JIT) than on running it.
_CHAINS = """
WITH RECURSIVE chain_start(here, link) AS ({start}), chain_rest(link) AS (
    SELECT link FROM chain_start WHERE COALESCE(link, link) = link
    UNION SELECT ({step}) FROM chain_rest WHERE chain_rest.link IS NOT NULL
)
SELECT here FROM chain_start UNION ALL SELECT link FROM chain_rest
"""


def read(
    table: Table, column: str, target: str, values: Iterable[Any], *, lock: bool = False
) -> dict[Any, tuple[Any, Any]]:
    """Return the primary key and the link of each row on the way, by its value of `target`.

    The chains start at the rows that have these `values`. `column` is the link.
    """
    if not (wanted := set(values) - {None}):
        return {}
    rows = table.query()
    step = rows.filter(**{target: RawSQL("chain_rest.link", ())}).values_list(column)
    query = rows.order_by(*table.pk_names).values_list(target, "pk", column)
    query = query.select_for_update(no_key=True) if lock else query
    found: dict[Any, tuple[Any, Any]] = {}
    asked: set[Any] = {None}
    # A second round is for a link that was changed while we waited for its row's lock.
    while wanted := wanted - found.keys() - asked:
        for chunk in chunks(wanted):
            start = rows.filter(**{f"{target}__in": chunk}).values_list(target, column)
            (first, given), (then, more) = (
                part.query.get_compiler(DEFAULT_DB_ALIAS).as_sql() for part in (start, step)
            )
            chains = RawSQL(_CHAINS.format(start=first, step=then), (*given, *more))
            on_the_way = query.filter(**{f"{target}__in": chains})
            found |= {here: (pk, link) for here, pk, link in on_the_way}
        asked |= wanted
        wanted = {link for _pk, link in found.values()}
    return found
