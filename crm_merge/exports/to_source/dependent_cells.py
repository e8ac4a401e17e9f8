"""Making a record's cells agree with each other, and with what their columns can hold."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from crm_merge.exports.to_source import two_choices
from crm_merge.exports.to_source.records_to_keep import KeepDecision
from crm_merge.exports.to_source.source import Source
from crm_merge.exports.to_source.spelling import rejoined, same_value
from crm_merge.rules.documents import CompiledRules, choose_rules
from crm_merge.schema.columns import to_json
from crm_merge.schema.companions import Companion, find_companions, find_labels
from crm_merge.schema.layout import Record
from crm_merge.schema.roles.consent import Consent, consent_in, is_refusal
from merge_rules import is_empty

#: A column with two values in this many rows is taken to have no others.
_ENOUGH_ROWS = 10
_ROWS_COUNTED = 2_000


class DependentCells:
    def __init__(self, source: Source) -> None:
        self.source, target, headers = source, source.target, source.headers
        #: The fields that a person's name is split into.
        self.name_parts = tuple(target.name_parts.values())
        cells = {name: headers[name] for name in source.cell_names}
        found = find_companions(source.layout.columns, cells) | find_labels(headers)
        names = [name for name, column in source.columns.items() if column.is_full_name]
        found |= dict.fromkeys(names, Companion("name", self.name_parts))
        self.companions = {name: one for name, one in found.items() if name in source.columns}
        roles = {n: c.role.consent for n, c in target.columns.items() if n in source.columns}
        roles |= {name: consent_in(header) for name, header in cells.items()}
        # In a status, only the words that an import takes for an opt-out can stand for one.
        setters = {name: consent_in(headers[name]) for name in roles if source.columns[name].sets}
        roles |= {name: role for name, role in setters.items() if role and role.sense == "status"}
        self._consents = {name: role for name, role in roles.items() if role}
        self._texts = [
            name
            for name in source.columns
            if name in target.stored and target.stored[name].kind in ("text", "any")
            if name not in source.writer.separators
        ]
        self._two_values: dict[str, set[str]] = {}

    @cached_property
    def _rules(self) -> CompiledRules:
        return CompiledRules.compile(self.source.layout, choose_rules(self.source.schema).document)

    def adjust(
        self, values: Record, stays: Record, decision: KeepDecision, *, is_merged: bool
    ) -> None:
        """Change `values` in place. `stays` has the source's values that they will not replace."""
        rows = [decision.kept, *(row for row in decision.rows if row.pk != decision.kept.pk)]
        members = [self.source.values_of(row) for row in rows]
        if is_merged:
            self._unjoin(values, members)
            self._carry_refusals(values, members)
        if self.companions and decision.kept.values:
            for name, companion in self.companions.items():
                self._follow(name, companion, values, values | stays if stays else values, members)

    def _unjoin(self, values: Record, members: Sequence[Record]) -> None:
        """Replace a value that a merge joined by what its column can hold."""
        for name in self._texts:
            value, held = values.get(name), [member.get(name) for member in members]
            if type(value) is not str or value in held:
                continue
            pair = two_choices.joined_pair(value)
            if pair and self._are_only_choices(name, pair):
                role = self._consents.get(name)
                values[name] = two_choices.choose(
                    pair, held[0], role.refuses if role else is_refusal
                )
            else:
                values[name] = rejoined(value, held)

    def _are_only_choices(self, name: str, pair: tuple[str, str]) -> bool:
        if two_choices.are_opposites(*pair):
            return True
        if not set(pair) <= self.source.samples[name].keys():
            return False
        if (role := self._consents.get(name)) and role.refuses(pair[0]) != role.refuses(pair[1]):
            return True
        if name in self._rules.named or len(self.source.samples[name]) > 2:
            return False
        if name not in self._two_values:
            rows = self.source.rows.order_by("pk").values_list("values", flat=True)
            seen = Counter(str(row[name]) for row in rows[:_ROWS_COUNTED] if name in row)
            self._two_values[name] = set(seen) if seen.total() >= _ENOUGH_ROWS else set()
        return set(pair) == self._two_values[name]

    def _carry_refusals(self, values: Record, members: Sequence[Record]) -> None:
        """Put a refusal in each column that stands for it, even if no merge fills that column."""
        source = self.source
        for name, role in self._consents.items():
            if role.refuses(values.get(name)):
                continue
            if name in source.cell_names:
                theirs = (one[name] for one in members if role.refuses(one.get(name)))
                values[name] = next(theirs, values.get(name))
                continue
            sets = source.columns[name].sets
            unsent = [one for one in sets if one not in source.columns]
            is_due = sets and all(self.refuses(one, values.get(one)) for one in sets)
            if is_due and unsent and not self._refuses_elsewhere(values, sets):
                values[name] = self._refusal(name, role, values.get(name), members)

    def refuses(self, name: str, value: Any) -> bool:
        role = self._consents.get(name)
        return role.refuses(value) if role else self.source.target.refuses(name, value)

    def _refuses_elsewhere(self, values: Record, sets: Sequence[str]) -> bool:
        return any(
            role.refuses(values.get(name)) and set(sets) <= set(self.source.columns[name].sets)
            for name, role in self._consents.items()
        )

    def _refusal(self, name: str, role: Consent, value: Any, members: Sequence[Record]) -> Any:
        """Return the column's way of refusing, or `value` if it has shown none."""
        if (kind := self.source.target.columns[name].kind) != "text":
            return role.sense == "opt_out" if kind == "boolean" else value
        seen = [
            value or "",
            *(str(one.get(name, "")) for one in members),
            *self.source.samples[name],
        ]
        words = [*filter(is_refusal, seen), *map(two_choices.opposite, seen)]
        return next((word for word in words if word and role.refuses(word)), value)

    def _follow(
        self,
        name: str,
        companion: Companion,
        values: Record,
        leaders: Record,
        members: Sequence[Record],
    ) -> None:
        """Replace a value that came with another address, email or name than the record's."""
        if len(members) == 1 and companion.fits(leaders, members[0], name):
            return
        if self._rules.engine.standardise:
            leaders = self._rules.engine.spelt_like(leaders, members)
        fitting = [one.get(name) for one in members if companion.fits(leaders, one, name)]

        def is_among(found: Sequence[Any]) -> bool:
            return any(same_value(self.source, name, one, values.get(name)) for one in found)

        if is_among(fitting) or not is_among([one.get(name) for one in members]):
            return
        if name in self._rules.named and companion.kind != "code":
            return
        if fitting:
            values[name] = self._typed(name, next((v for v in fitting if not is_empty(v)), None))
        elif companion.kind == "name":
            values[name] = self._full_name(name, members[0], leaders)
        elif companion.kind == "code":
            is_code = to_json(leaders.get(companion.leaders[0])) == values.get(name)
            values[name] = values.get(name) if is_code else None
        elif companion.kind in ("bounce", "formatted"):
            values[name] = False if isinstance(values.get(name), bool) else None

    def _typed(self, name: str, value: Any) -> Any:
        target = self.source.target
        return target.typed(name, value) if name in target.writable else value

    def _full_name(self, name: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> Any:
        """Return a whole name for new parts, in the order of the cell that it replaces."""
        text = old.get(name) or ""
        last = next((old.get(n) for n in self.source.target.named("last_name")), None) or ""
        if name not in self.source.cell_names and not (text and last in text):
            return old.get(name)  # It is some other name, or the source leaves it empty.
        parts = {part: new.get(part) for part in self.name_parts}
        if last and text.startswith(f"{last},"):
            last = parts.pop(self.source.target.named("last_name")[0])
            return ", ".join(filter(None, [last, " ".join(filter(None, parts.values()))]))
        return " ".join(filter(None, parts.values()))
