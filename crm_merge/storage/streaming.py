"""Reading a large query a part at a time, without keeping a cursor open."""

from collections.abc import Iterator
from typing import Any, TypeVar

from django.db.models import QuerySet

from crm_merge.storage import reads, sql

R = TypeVar("R")


def stream(query: QuerySet[Any, R], size: int = 500) -> Iterator[R]:
    """Yield the query's results in order, fetching `size` rows at a time. It must not be sliced.

    Use this in place of `QuerySet.iterator()`. Its open cursor does not survive pgbouncer's
    transaction mode, and on SQLite it keeps writers waiting. A row that stops matching the query
    before it is fetched is left out.
    """
    query = query if query.ordered else query.order_by("pk")
    pks = list(dict.fromkeys(query.prefetch_related(None).values_list("pk", flat=True)))
    for chunk in sql.chunks(pks, size):
        yield from reads.where_in(query, "pk", chunk)
