"""Trying the open transform on real records: their values before and after it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import chain, islice, takewhile, zip_longest
from typing import Any

from django.utils.text import Truncator
from django.utils.translation import gettext as _

import merge_rules
from crm_merge.admin.rules import transform_parts
from crm_merge.admin.rules.cards import Cards
from crm_merge.admin.rules.draft import Part
from crm_merge.admin.rules.samples import Samples, texts_in
from crm_merge.errors import Refused
from crm_merge.rules import built_in
from crm_merge.rules.documents import parse_rules
from crm_merge.schema.columns import Column
from crm_merge.views.formatting import ValueFormatter
from merge_rules.survivorship import parse_steps
from merge_rules.survivorship.transform_parser import MAX_STEPS

#: Of this many records that are read, this many that have a value are tried.
READ, TRIED = 2000, 300
READ_FOR_TABLE = 20_000
MOST_FIELDS, MOST_SOURCES = 10, 4
CHANGED_ROWS, UNCHANGED_ROWS = 8, 3
LONGEST = 120


@dataclass(frozen=True, slots=True, kw_only=True)
class Examples:
    summary: str
    headings: Sequence[str] = ()
    #: Each row's cells, and whether its last cell is a new value.
    rows: Sequence[tuple[Sequence[str], bool]] = ()
    problems: Sequence[str] = ()


class BeforeAndAfter:
    """The open part of a draft, tried after the parts that come before it."""

    def __init__(self, cards: Cards, samples: Samples) -> None:
        self.cards, self.draft, self.samples = cards, cards.draft, samples
        self.field_choices, self.formatter = cards.field_choices, ValueFormatter(samples.user)
        kind, _dash, index = self.draft.open.partition("-")
        self.part: Part = self.draft.parts[kind][int(index)]
        #: How many entries of "standardise" come before it.
        self.place = int(index) if kind == "standardise" else len(self.draft.standardise)

    def examples(self) -> Examples | None:
        """Return what to show, or None while the part is unfinished."""
        if "column" in self.part:
            return self._derived()
        fields = self._own_fields()
        return self._standardised(fields) if fields else None

    def values_reaching(self, step: int) -> list[str]:
        """Return many records' values as they are just before this step of the part."""
        steps = [transform_parts.write_step(found) for found in self.part["steps"][:step]]
        if "column" in self.part:
            start = self.part | {"steps": self.part["steps"][:step]}
            engine, names = self._deriving(start), [self.part["column"]]
        else:
            names = self._own_fields()
            engine = self._engine(names, [{"fields": names, "steps": steps}] if steps else [])
        sources = {source for name in names for source in engine.sources_of(name)}
        columns = self.field_choices.columns
        if any(columns[name].role.encrypted for name in sources if name in columns):
            raise Refused(_("Encrypted values are never copied into rules."))
        records = self.samples.records(sources, READ_FOR_TABLE // max(len(names), 1))
        return list(texts_in(engine.transform(records)[0], names))

    def _own_fields(self) -> list[str]:
        usable = set(self.field_choices.standardisable)
        fields = (name for name in self.draft.fields_of(self.part) if name in usable)
        merged = (n for n in fields if not self.draft.is_unmerged(n, self.cards.rule_index))
        return list(islice(merged, MOST_FIELDS))

    def _engine(
        self, names: Collection[str], own: Sequence[Part] = (), derived: Part | None = None
    ) -> merge_rules.RuleSet:
        """Parse the earlier entries, as far as they bear on these fields, and then `own`."""
        draft, written = self.draft, self.cards.document.get("standardise", [])
        countries = {s.get("country_field") for entry in draft.standardise for s in entry["steps"]}
        wanted = {
            name
            for name in countries.union(names)
            if name and not draft.is_unmerged(name, self.cards.rule_index)
        }
        earlier = [
            {"fields": fields, "steps": written[index]["steps"]}
            for index, entry in enumerate(draft.standardise[: self.place])
            if not self.cards.standardise[index].faults
            and (fields := [name for name in draft.fields_of(entry) if name in wanted])
        ]
        document = {"standardise": [*earlier, *own], "derived": derived or {}}
        layout = self.field_choices.layout
        return parse_rules(
            layout, document, built_in.safeguards(layout, frozenset(self.cards.rule_index))
        )

    def _deriving(self, column: Part) -> merge_rules.RuleSet:
        """Parse a derived column and those that it reads. They go by their keys."""
        needed = transform_parts.depends_on(column, self.draft.derived)
        others = [found for found in self.draft.derived if found["column"] in needed]
        ordered = [*transform_parts.in_order(others), column]
        derived = {found["column"]: transform_parts.write_derived(found) for found in ordered}
        return self._engine(needed, derived=derived)

    def _tried(self, sources: Collection[str], shown: Collection[str]) -> list[dict[str, Any]]:
        """Return the records to try, spread over those read that have a value in `shown`."""
        records = self.samples.records(sources, READ)
        filled = [r for r in records if not all(merge_rules.is_empty(r.get(n)) for n in shown)]
        chosen = filled or records
        return chosen[:: len(chosen) // TRIED + 1]

    def _standardised(self, fields: list[str]) -> Examples:
        written = self.cards.document["standardise"][self.place]["steps"]
        steps = list(takewhile(_is_finished, written))[:MAX_STEPS]
        earlier = self._engine(fields)
        engine = self._engine(fields, [{"fields": fields, "steps": steps}]) if steps else earlier
        records = self._tried({s for name in fields for s in engine.sources_of(name)}, fields)
        olds, (news, problems) = earlier.transform(records)[0], engine.transform(records)
        pairs = [
            (name, old[name], new.get(name))
            for old, new in zip(olds, news, strict=True)
            for name in fields
            if name in old
        ]
        if not pairs:
            return Examples(summary=_("None of the records that were tried has a value here."))
        changed = [pair for pair in pairs if pair[1] != pair[2]]
        unchanged = [pair for pair in pairs if pair[1] == pair[2]]
        rows = [(row, True) for row in self._rows(changed, CHANGED_ROWS)]
        rows += [(row, False) for row in self._rows(unchanged, UNCHANGED_ROWS + 3 * (not changed))]
        summary = _("Real values tried: %(count)s. Changed: %(changed)s.")
        if len(steps) < len(written):
            summary += " " + _("This is before the unfinished step.")
        return Examples(
            summary=summary % {"changed": len(changed), "count": len(pairs)},
            headings=[_("Field"), _("Before"), _("After")],
            rows=rows,
            problems=[problem.message for problem in problems[:3]],
        )

    def _rows(self, pairs: Sequence[tuple[str, Any, Any]], most: int) -> list[list[str]]:
        distinct = {(name, repr(old), repr(new)): (name, old, new) for name, old, new in pairs}
        return [
            [self.field_choices.label(name), self._text(name, old), self._text(name, new)]
            for name, old, new in _varied(list(distinct.values()), lambda pair: pair[0], most)
        ]

    def _derived(self) -> Examples | None:
        key, columns = self.part["column"], self.field_choices.columns
        try:
            engine = self._deriving(self.part)
        except merge_rules.InvalidRules:
            return None
        if not (sources := engine.sources_of(key)) <= columns.keys():
            return None
        shown = list(dict.fromkeys(filter(None, transform_parts.reads(self.part))))[:MOST_SOURCES]
        needed = sources if self.part["form"] == "from" else ()
        records = self.samples.with_computed(self._tried(sources, needed), sources)
        if not records:
            return Examples(summary=_("There are no records to try it on."))
        results, problems = engine.transform(records)
        distinct = {repr([row.get(name) for name in (*shown, key)]): row for row in results}
        rows = _varied(list(distinct.values()), lambda row: repr(row.get(key)), CHANGED_ROWS)
        self.formatter.prefetch_records((columns[name] for name in shown), *rows)
        if self.part["form"] == "test":
            summary = _("Real records tried: %(count)s. Yes: %(some)s.")
            some = sum(row[key] for row in results)
        else:
            summary = _("Real records tried: %(count)s. Different results: %(some)s.")
            some = len({repr(row[key]) for row in results if key in row})
        return Examples(
            summary=summary % {"some": some, "count": len(results)},
            headings=[self.field_choices.label(name) for name in (*shown, key)],
            rows=[([self._text(n, row.get(n)) for n in (*shown, key)], True) for row in rows],
            problems=[p.message.replace(key, self.part["name"]) for p in problems[:3]],
        )

    def _text(self, name: str, value: Any) -> str:
        column: Column = self.field_choices.columns[name]
        # A derived column has no field by which to look up a linked record's name.
        as_key = column.kind == "link" and column.field is None and value is not None
        return Truncator(str(value) if as_key else self.formatter.text(column, value)).chars(
            LONGEST
        )


def _is_finished(step: Any) -> bool:
    try:
        return bool(parse_steps([step]))
    except merge_rules.InvalidRules:
        return False


def _varied(items: Sequence[Any], kind_of: Callable[[Any], Any], most: int) -> list[Any]:
    """Choose items of as many different kinds as possible, and keep each kind together."""
    groups: dict[Any, list[Any]] = {}
    for item in items:
        groups.setdefault(kind_of(item), []).append(item)
    in_turn = (item for item in chain(*zip_longest(*groups.values())) if item is not None)
    order = {kind: place for place, kind in enumerate(groups)}
    return sorted(islice(in_turn, most), key=lambda item: order[kind_of(item)])
