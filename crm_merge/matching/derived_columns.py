"""The derived columns of the merge rules in force, as columns that match rules can name."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from django.utils.translation import gettext as _

from crm_merge.errors import Refused
from crm_merge.rules.documents import CompiledRules, choose_rules
from crm_merge.schema.columns import Column, label_for
from crm_merge.schema.roles import Role
from crm_merge.schema.schema import Schema
from crm_merge.storage import codec


@dataclass(frozen=True, slots=True, kw_only=True)
class DerivedColumn(Column):
    #: The stored columns that it is worked out from.
    inputs: tuple[Column, ...]
    #: The one whose value it is after some steps. None for a test or for points.
    root: Column | None
    #: Its own name, and those of the fields and derived columns that it depends on.
    dependencies: frozenset[str]
    #: A hash of everything in the rule document that its value depends on.
    digest: str


class DerivedColumns:
    """Works out derived columns exactly as a merge does."""

    def __init__(self, schema: Schema) -> None:
        version = choose_rules(schema)
        self._document = version.document
        #: The digest of the active rule set's document. None for `default_rules`.
        self.active_digest = version.digest if version.pk else None
        self.columns: dict[str, Column] = {}
        if self._document.get("derived"):
            self._layout = schema.layout()
            self._engine = CompiledRules.compile(self._layout, self._document).engine
            kinds = self._engine.derived_kinds(self._layout.kinds)
            found = (self._column(name, kind) for name, kind in kinds.items())
            self.columns = {column.name: column for column in found if column}

    def _column(self, name: str, kind: str) -> DerivedColumn | None:
        """None for a list, and for a column that needs more than the record's own row."""
        engine, known = self._engine, self._layout.columns
        sources = sorted(engine.sources_of(name))
        inputs = tuple(known[source] for source in sources if source in known)
        is_stored = all(column.origin in ("field", "custom") for column in inputs)
        if kind in ("list", "any") or name in known or len(inputs) < len(sources) or not is_stored:
            return None
        root = name
        while root in engine.derived:
            root = engine.derived[root].field
        dependencies = frozenset(engine.dependencies_of(name))
        return DerivedColumn(
            name=name,
            label=_("%s (derived)") % label_for(name),
            kind=kind,
            origin="computed",
            read_only=True,
            role=Role(encrypted=any(column.role.encrypted for column in inputs)),
            inputs=inputs,
            root=known.get(root),
            dependencies=dependencies,
            digest=self._digest(dependencies),
        )

    def _digest(self, names: frozenset[str]) -> str:
        engine, document = self._engine, self._document
        steps = [
            [field, document["standardise"][entry.index]["steps"]]
            for entry in engine.standardise
            for field in entry.fields
            if field in names and engine.is_standardised(field)
        ]
        return codec.digest([steps, {n: d for n, d in document["derived"].items() if n in names}])

    def values(
        self,
        columns: Sequence[DerivedColumn],
        inputs: Iterable[tuple[Column, Any]],
        *,
        strict: bool,
    ) -> dict[str, Any]:
        """Return these columns' values for one record, given its stored values.

        They are empty if they cannot be worked out. With `strict`, a pattern that has to be stopped
        raises Refused instead, so that a scan does not spend that long on every record.
        """
        record = {c.name: c.from_json(v) if c.origin == "custom" else v for c, v in inputs}
        needed = {name for column in columns for name in column.dependencies}
        (row,), problems = self._engine.transform([record], needed)
        for problem in problems:
            if strict and problem.code == "pattern":
                raise Refused(problem.message, code="pattern")
        failed = {problem.field for problem in problems}
        return {
            c.name: row.get(c.name) if failed.isdisjoint(c.dependencies) else None for c in columns
        }
