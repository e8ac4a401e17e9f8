"""Reading something twice, from disk, so that both readings agree and memory stays flat."""

import pickle
from collections.abc import Generator, Iterable
from tempfile import TemporaryFile
from typing import Any, TypeVar

from crm_merge.exports.record_rows import BATCH
from crm_merge.storage.chunking import chunks

T = TypeVar("T")


def spooled(items: Iterable[T]) -> tuple[int, Generator[T, None, None]]:
    """Read all the items now. Returns how many there were, and the items again."""

    def run() -> Generator[Any, None, None]:
        with TemporaryFile() as file:
            count = 0
            for batch in chunks(items, BATCH):
                pickle.dump(batch, file)
                count += len(batch)
            end = file.tell()
            yield count
            file.seek(0)
            while file.tell() < end:
                yield from pickle.load(file)

    again = run()
    return next(again), again
