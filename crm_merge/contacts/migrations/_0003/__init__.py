"""The steps of migration 0003.

They import none of the app's other code, and hold copies of what they need from it as it was in
0.2.0, so that an upgrade gives the same rows whatever later releases change. Never update them.
"""

from collections.abc import Callable, Iterator
from typing import Any

#: Returns all the rows of the model with this label, as it is at this migration.
Tables = Callable[[str], Any]


def batches(rows: Any, size: int = 500) -> Iterator[list[Any]]:
    last = 0
    while batch := list(rows.filter(pk__gt=last).order_by("pk")[:size]):
        last = batch[-1].pk
        yield batch
