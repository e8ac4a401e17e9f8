"""The arrays that the parts of a scan leave for each other in the database.

A piece is the length of its header, the header as JSON, and then each array's bytes. The header has
each array's name, type, shape and length.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from crm_merge.models import Scan, ScanPiece
from crm_merge.storage import binary, encryption
from merge_rules.matching.hashing import Arrays

#: A piece's name, the number of the part that it is for, and its data.
Piece: TypeAlias = tuple[str, int, bytes]

_WORD = 8
_PIECES_PER_QUERY = 20


def dump(arrays: Arrays, encrypt: bool) -> bytes:
    encoded = {name: _encode(values) for name, values in arrays.items()}
    listed = [[name, kind, arrays[name].shape, len(data)] for name, (kind, data) in encoded.items()]
    header = json.dumps(listed).encode()
    sections = [len(header).to_bytes(_WORD), header, *(data for _kind, data in encoded.values())]
    # NumPy is slow on numbers that do not start at a multiple of their size.
    data = b"".join(each for one in sections for each in (one, bytes(-len(one) % _WORD)))
    return encryption.cipher().encrypt(data) if encrypt else data


def _encode(values: NDArray[Any]) -> tuple[str, bytes]:
    if values.dtype != object:
        return values.dtype.str, values.tobytes()
    with suppress(TypeError):  # Texts are far quicker to join than to write as JSON.
        if (text := "\0".join(values.tolist())).count("\0") == len(values) - 1:
            return "texts", text.encode("utf-8", "surrogatepass")
    return "json", json.dumps(values.tolist()).encode()


def load(data: bytes, encrypted: bool) -> Arrays:
    data = encryption.cipher().decrypt(data) if encrypted else data
    end = _WORD + int.from_bytes(data[:_WORD])
    arrays = {}
    for name, kind, shape, length in json.loads(data[_WORD:end]):
        start = end + -end % _WORD
        end = start + length
        if kind in ("texts", "json"):
            text = data[start:end].decode("utf-8", "surrogatepass")
            values = text.split("\0") if kind == "texts" else json.loads(text)
            arrays[name] = np.fromiter(values, object, len(values))
        else:
            arrays[name] = np.ndarray(shape, kind, data, start)
    return arrays


def insert(scan: Scan, sender: int, pieces: Sequence[Piece]) -> None:
    rows = [(scan.pk, sender, *piece) for piece in pieces]
    if rows:
        binary.insert(ScanPiece, ["scan_id", "sender", "name", "receiver", "data"], rows)


def read(scan: Scan, name: str, receiver: int) -> Iterator[tuple[int, bytes]]:
    """Return each sender's piece, in order of their numbers."""
    query = scan.pieces.filter(name=name, receiver=receiver).order_by("sender")
    rows, last = query.values_list("sender", "data"), -1
    while page := binary.select(rows.filter(sender__gt=last)[:_PIECES_PER_QUERY]):
        yield from ((sender, bytes(data)) for sender, data in page)
        if len(page) < _PIECES_PER_QUERY:
            return
        last = page[-1][0]
