"""The stored form of all that a merge changed. Released formats must stay readable."""

import json
from dataclasses import dataclass
from typing import Any

from django.apps import apps

from crm_merge.schema.tables import Row, Table, table_of
from crm_merge.storage import codec
from crm_merge.storage.steps import Drop, Move

FORMAT = 1


@dataclass(frozen=True, slots=True, kw_only=True)
class Snapshot:
    #: The survivor before the merge, and the columns that the merge changed in it.
    survivor: Row
    changes: Row
    losers: list[Row]
    moves: list[Move]
    drops: list[Drop]
    #: The earlier merges that led to a loser, by id, and that loser's key.
    earlier: dict[int, str]
    #: "survivor": why it survived. "reasons": [fields, outcome, source keys, reason] for those that
    #: changed or lost a value. "dropped": those values. "choices": what a person chose.
    why: dict[str, Any]
    #: Related models that are no longer installed, whose rows therefore cannot go back.
    unknown_models: frozenset[str] = frozenset()

    def dumps(self, table: Table) -> str:
        return codec.dumps(
            {
                "format": FORMAT,
                "survivor": codec.encode_row(table, self.survivor),
                "changes": codec.encode_row(table, self.changes),
                "losers": [codec.encode_row(table, row) for row in self.losers],
                "moves": [_encode_move(move) for move in self.moves],
                "drops": [_encode_drop(drop) for drop in self.drops],
                "earlier": self.earlier,
                "why": self.why,
            }
        )

    @classmethod
    def loads(cls, table: Table, text: str) -> "Snapshot":
        stored = json.loads(text)
        moves = [(_table(move[0], move[1]), move) for move in stored["moves"]]
        drops = [(_table(drop[0]), drop) for drop in stored["drops"]]
        return cls(
            survivor=codec.decode_row(table, stored["survivor"]),
            changes=codec.decode_row(table, stored["changes"]),
            losers=[codec.decode_row(table, row) for row in stored["losers"]],
            moves=[_decode_move(child, *move[1:]) for child, move in moves if child],
            drops=[_decode_drop(child, *drop[1:]) for child, drop in drops if child],
            earlier={int(merge_id): key for merge_id, key in stored["earlier"].items()},
            why=stored["why"],
            unknown_models=frozenset(step[0] for child, step in moves + drops if child is None),
        )


def choices_in(text: str) -> dict[str, Any]:
    """What a person chose, without the cost of decoding the rows. Empty once it has expired."""
    choices: dict[str, Any] = json.loads(text)["why"]["choices"] if text else {}
    return choices


def _table(label: str, column: str | None = None) -> Table | None:
    try:
        table = table_of(apps.get_model(label))
    except LookupError:
        return None
    return table if column is None or column in table.fields else None


def _encode_move(move: Move) -> list[Any]:
    table, old, new, pks = move.table, move.old, move.new, move.pks
    if codec.converted_columns(table):
        field = table.fields[move.column]
        old, new = codec.encode(field, old), codec.encode(field, new)
        pks = [_each_part(table, codec.encode, pk) for pk in pks]
    return [table.label, move.column, old, new, pks, move.depth]


def _decode_move(table: Table, column: str, old: Any, new: Any, pks: list[Any], depth: int) -> Move:
    field = table.fields[column]
    pks = [_each_part(table, codec.decode, pk) for pk in pks]
    return Move(table, column, codec.decode(field, old), codec.decode(field, new), pks, depth)


def _each_part(table: Table, convert: Any, pk: Any) -> Any:
    if table.composite:
        return tuple(map(convert, table.pk_fields, pk))
    return convert(table.pk_fields[0], pk)


def _encode_drop(drop: Drop) -> list[Any]:
    table = drop.table
    row = codec.encode_row(table, drop.row)
    kept = drop.kept and codec.encode_row(table, drop.kept)
    return [table.label, drop.relation, row, kept, drop.why, drop.depth]


def _decode_drop(table: Table, relation: str, row: Row, kept: Any, why: Any, depth: int) -> Drop:
    row, kept = codec.decode_row(table, row), kept and codec.decode_row(table, kept)
    return Drop(table=table, relation=relation, row=row, kept=kept, why=why, depth=depth)
