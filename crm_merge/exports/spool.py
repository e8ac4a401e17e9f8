"""Buffering rows in a temporary file, to count them before writing with little memory."""

import pickle
from collections.abc import Generator, Iterable
from tempfile import TemporaryFile
from typing import Any, TypeVar

from crm_merge.exports.record_rows import BATCH
from crm_merge.storage.chunking import chunks

T = TypeVar("T")


def spooled(items: Iterable[T]) -> tuple[int, Generator[T, None, None]]:
    """Consume the items. Return their count, and a generator that reads them back from disk."""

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
