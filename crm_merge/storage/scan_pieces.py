"""The arrays that the parts of a scan leave for each other in the database.

A piece is the length of its header, the header as JSON, and then the bytes of its numeric arrays.
The header has each array's name, type and shape, or for an array of objects its values.
"""

import json
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np

from crm_merge.models import Scan, ScanPiece
from crm_merge.storage import binary, encryption
from merge_rules.matching.hashing import Arrays

#: A piece's name, the number of the part that it is for, and its data.
Piece: TypeAlias = tuple[str, int, bytes]

_WORD = 8
_PIECES_PER_QUERY = 20


def dump(arrays: Arrays, encrypt: bool) -> bytes:
    header = json.dumps(
        [
            [name, None, values.tolist()]
            if values.dtype == object
            else [name, values.dtype.str, values.shape]
            for name, values in arrays.items()
        ],
        separators=(",", ":"),
    ).encode()
    numbers = [values.tobytes() for values in arrays.values() if values.dtype != object]
    sections = [len(header).to_bytes(_WORD), header, *numbers]
    data = b"".join(
        each for section in sections for each in (section, bytes(-len(section) % _WORD))
    )
    return encryption.cipher().encrypt(data) if encrypt else data


def load(data: bytes, encrypted: bool) -> Arrays:
    data = encryption.cipher().decrypt(data) if encrypted else data
    end = _WORD + int.from_bytes(data[:_WORD])
    arrays = {}
    for name, dtype, content in json.loads(data[_WORD:end]):
        if dtype is None:
            arrays[name] = np.fromiter(content, object, len(content))
        else:
            start = end + -end % _WORD
            arrays[name] = np.ndarray(content, dtype, data, start)
            end = start + arrays[name].nbytes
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
