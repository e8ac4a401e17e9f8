"""The match rules and statistics that are in force for a model."""

import hashlib
import json
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

from django.db import DEFAULT_DB_ALIAS, connection
from django.db.models import QuerySet, TextField
from django.db.models.expressions import RawSQL
from django.utils.translation import gettext as _

from crm_merge.errors import Refused
from crm_merge.matching import default_rules, encrypted_fields
from crm_merge.matching.branch_offices import Branches, parent_columns
from crm_merge.matching.columns import matchable_columns
from crm_merge.matching.derived_columns import DerivedColumn, DerivedColumns
from crm_merge.models import MatchSetup, RuleSet, RuleVersion
from crm_merge.schema.columns import Column
from crm_merge.schema.schema import Schema
from crm_merge.schema.tables import table_of
from crm_merge.storage import codec
from crm_merge.storage.reused_query import instances
from merge_rules.matching import InvalidMatchRules, MatchRules, Statistics

#: Increase this when a release changes the match keys. The next scan then rebuilds the index.
KEY_FORMAT = 2

#: The latest statistics of each model, with their digest. They can run to megabytes.
_statistics: dict[str, tuple[str, Statistics]] = {}
#: The latest rules of each model, with the document, sample and columns that they were made from.
_rules: dict[str, tuple[tuple[str, list[Column]], MatchRules]] = {}

_ACTIVE_MERGE_RULES = f"""
    SELECT saved.digest FROM {RuleVersion._meta.db_table} saved
    JOIN {RuleSet._meta.db_table} rule_set ON rule_set.id = saved.rule_set_id
    WHERE rule_set.content_type_id = wanted.type_id AND rule_set.is_active
    ORDER BY saved.number DESC LIMIT 1"""


def checked_rules(schema: Schema, document: object, columns: dict[str, Column]) -> MatchRules:
    try:
        rules = MatchRules.from_dict(document)
    except InvalidMatchRules as error:
        raise Refused(str(error), code="invalid_match_rules") from error
    if unknown := [name for name in rules.field_names if name not in columns]:
        sentence = _(
            "The match rules name %(field)r, which %(model)s does not have or cannot match on. "
            "Remove it from the match rules."
        )
        names = {"field": unknown[0], "model": schema.label}
        raise Refused(sentence % names, code="invalid_match_rules")
    return rules


@lru_cache(maxsize=64)
def _keys_digest(
    key_format: int, type_id: int, rules: MatchRules, secret: str, derived: tuple[str, ...]
) -> str:
    fields = [(rule.field, rule.kind, rule.ignore) for rule in rules.fields]
    exact = [rule.fields for rule in rules.exact]
    return codec.digest([key_format, type_id, fields, exact, secret, *derived])


class Sources(NamedTuple):
    """What is stored of the things that a config is made from. None where nothing is."""

    document: Any
    sampled: Any
    on_save: str | None
    indexed_digest: str | None
    merge_rules_digest: str | None

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(*json.loads(text))


class MatchConfig:
    """A model's match rules and statistics. Make one per scan or check, to read them only once."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        found = instances(
            table_of(MatchSetup), [schema.content_type.pk], "content_type_id", defer="statistics"
        )
        self.stored: MatchSetup = found[0] if found else MatchSetup()

    @property
    def _rows(self) -> QuerySet[MatchSetup]:
        setups = MatchSetup.objects.using(DEFAULT_DB_ALIAS)
        return setups.filter(content_type=self.schema.content_type)

    @cached_property
    def columns(self) -> dict[str, Column]:
        """The columns that rules can name. Derived ones cost a query, so they come on demand."""
        columns = matchable_columns(self.schema)
        if self.stored.document is not None:
            with suppress(InvalidMatchRules):
                if set(MatchRules.from_dict(self.stored.document).field_names) - columns.keys():
                    return columns | self.derived.columns
        return columns

    @cached_property
    def derived(self) -> DerivedColumns:
        return DerivedColumns(self.schema)

    def with_derived_columns(self) -> Self:
        """Add the derived columns of the merge rules to `columns`, for editing the match rules."""
        self.columns = self.columns | self.derived.columns
        return self

    @property
    def derived_in_use(self) -> list[DerivedColumn]:
        columns = map(self.columns.__getitem__, self.rules.field_names)
        return [column for column in columns if isinstance(column, DerivedColumn)]

    @cached_property
    def branches(self) -> Branches:
        return Branches(self.schema, parent_columns(self.schema, self.columns))

    @cached_property
    def sampled(self) -> dict[str, Any]:
        """The field kinds guessed from sample values. Stored, to keep the proposed rules stable."""
        return self.stored.sampled or default_rules.sample(self.schema, self.columns)

    @cached_property
    def proposed_rules(self) -> MatchRules:
        return default_rules.proposed_rules(self.schema, self.columns, self.sampled["kinds"])

    @cached_property
    def rules(self) -> MatchRules:
        """The rules to match with. Raises Refused if a stored rule names a removed field."""
        document, label = self.stored.document, self.schema.label
        kinds = self.sampled["kinds"] if document is None else None
        inputs = (json.dumps([document, kinds]), list(self.columns.values()))
        if (latest := _rules.get(label)) is None or latest[0] != inputs:
            own = None if document is None else checked_rules(self.schema, document, self.columns)
            latest = _rules[label] = inputs, self._with_safeguards(own)
        return latest[1]

    @property
    def has_usable_rules(self) -> bool:
        with suppress(Refused):
            return bool(self.rules.field_names)
        return False

    def use_rules(self, rules: MatchRules | None) -> None:
        """Use these unsaved rules instead of the stored ones. None means the proposed rules."""
        self.rules = self._with_safeguards(rules)

    def _with_safeguards(self, rules: MatchRules | None) -> MatchRules:
        if rules:
            rules = default_rules.with_linked_company(self.schema, rules, self.columns)
        return default_rules.with_safeguards(rules or self.proposed_rules, self.columns)

    def sample_again(self) -> None:
        """Sample the current values, unless the sample is final. Call it before `rules`."""
        if not (self.stored.sampled and self.stored.sampled["final"]):
            self.sampled = default_rules.sample(self.schema, self.columns)

    @property
    def reads_encrypted(self) -> bool:
        """Whether a rule reads an encrypted field, so that stored hashes need a secret key."""
        return any(self.columns[name].role.encrypted for name in self.rules.field_names)

    @property
    def digest(self) -> str:
        return codec.digest([self.keys_digest, self.schema.scope, self.rules.to_dict()])

    @cached_property
    def keys_digest(self) -> str:
        """A hash of what match keys depend on. A changed weight does not rebuild the index."""
        secret = codec.digest(encrypted_fields.hashing_key().hex()) if self.reads_encrypted else ""
        derived = tuple(column.digest for column in self.derived_in_use)
        return _keys_digest(KEY_FORMAT, self.schema.content_type.pk, self.rules, secret, derived)

    def sources_as_text(self) -> RawSQL:
        """A subquery for today's `Sources`, to add to a query that is made anyway."""
        array = "json_array(json(document), json(sampled), {})"
        if connection.vendor == "postgresql":
            array = "json_build_array(document, sampled, {})::text"
        digest = _ACTIVE_MERGE_RULES if self.derived_in_use else "NULL"
        select = f"""
            SELECT {array.format(f"on_save, indexed_digest, ({digest})")}
            FROM (SELECT %s AS type_id) wanted
            LEFT JOIN {MatchSetup._meta.db_table} setup ON setup.content_type_id = wanted.type_id"""
        return RawSQL(select, [self.schema.content_type.pk], TextField())

    def agrees_with(self, today: Sources) -> bool:
        """Whether this config, which was read earlier, may still be used to index records.

        Custom fields and unstored samples are not among the sources. If they change the match keys,
        the check on save searches the table itself until the next scan, which this then notices.
        """
        if today.document != self.stored.document:
            return False
        sample = today.sampled if today.document is None else None
        if sample and sample["kinds"] != self.sampled["kinds"]:
            return False
        if self.derived_in_use and today.merge_rules_digest != self.derived.active_digest:
            return False
        return (today.indexed_digest or "") in ("", self.keys_digest, self.stored.indexed_digest)

    @property
    def is_scanned(self) -> bool:
        return bool(self.stored.statistics_digest)

    @cached_property
    def statistics(self) -> Statistics:
        if not self.is_scanned:
            return Statistics()
        label = self.schema.label
        if label not in _statistics or _statistics[label][0] != self.stored.statistics_digest:
            digest, data = self._rows.values_list("statistics_digest", "statistics").get()
            _statistics[label] = digest, Statistics.from_bytes(bytes(data))
        stored = _statistics[label][1]
        return encrypted_fields.KeyedStatistics.of(stored) if self.reads_encrypted else stored

    def begin_scan(self) -> None:
        """Store the sample, and clear the bulk-write flag, because this scan reads those rows.

        If the flag was set, the index counts as incomplete until the scan has ended.
        """
        if self.sampled != self.stored.sampled:
            MatchSetup.objects.get_or_create(content_type=self.schema.content_type)
            self._rows.update(sampled=self.sampled)
        self._rows.filter(written_in_bulk=True).update(written_in_bulk=False, indexed_digest="")

    def mark_indexed(self, keys_digest: str, until: str) -> None:
        """Record that the index has every row up to this high-water mark, under these rules."""
        self._rows.update(filing=False, indexed_digest=keys_digest, indexed_until=until)

    def mark_indexing(self) -> None:
        """Record that some entries may lack their keys, until `mark_indexed()`."""
        self._rows.filter(filing=False).update(filing=True)
        # The entries of the earlier rules are about to go, even if those rules come back.
        self._rows.exclude(indexed_digest__in=["", self.keys_digest]).update(indexed_digest="")

    def store_statistics(self, statistics: Statistics) -> None:
        stored = encrypted_fields.for_storage(statistics) if self.reads_encrypted else statistics
        data = stored.to_bytes()
        values = {"statistics": data, "statistics_digest": hashlib.sha256(data).hexdigest()}
        MatchSetup.objects.get_or_create(content_type=self.schema.content_type)
        self._rows.update(**values)
        self.statistics = statistics
