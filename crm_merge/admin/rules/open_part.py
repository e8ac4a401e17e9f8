"""The open part of a draft: its forms and its field picker."""

from dataclasses import dataclass
from functools import cached_property

from django.http import QueryDict

from crm_merge.admin.rules import row_forms, rule_labels
from crm_merge.admin.rules.draft import Part, RuleDraft
from crm_merge.admin.rules.field_choices import FieldChoices
from crm_merge.admin.rules.forms import DraftForm, RuleForm, TagForm
from merge_rules.survivorship import STRATEGIES

SHOWN = 48


@dataclass(frozen=True, slots=True)
class Pick:
    name: str
    label: str
    kind: str
    missing: bool


class Picker:
    """The fields that a rule or a tag has and those that it could have, narrowed by a search."""

    def __init__(self, fields: list[str], catalogue: FieldChoices, search: str) -> None:
        self._catalogue = catalogue
        self.total = len(fields)
        # A short list of chosen fields stays whole while others are searched for.
        self.narrowed = len(fields) > SHOWN and bool(search)
        chosen = catalogue.matching(fields, search) if self.narrowed else fields
        self.chosen = sorted(chosen, key=catalogue.columns.__contains__)
        taken = set(fields)
        self.offered = catalogue.matching(
            (n for n in catalogue.mergeable if n not in taken), search
        )
        self.more_chosen = max(len(self.chosen) - SHOWN, 0)
        self.more_offered = max(len(self.offered) - SHOWN, 0)

    def chosen_picks(self) -> list[Pick]:
        return [self._pick(name) for name in self.chosen[:SHOWN]]

    def offered_picks(self) -> list[Pick]:
        return [self._pick(name) for name in self.offered[:SHOWN]]

    def _pick(self, name: str) -> Pick:
        catalogue = self._catalogue
        kind = str(
            rule_labels.WITHHELD
            if name in catalogue.withheld
            else rule_labels.KINDS[catalogue.kind(name)]
        )
        return Pick(name, catalogue.label(name), kind, not catalogue.exists(name))


class OpenPart:
    def __init__(
        self, part: Part, draft: RuleDraft, catalogue: FieldChoices, data: QueryDict | None = None
    ) -> None:
        self.part, self._draft, self._catalogue = part, draft, catalogue
        self.form: DraftForm | None = None
        if "strategy" in part:
            self.form = RuleForm(part, draft, catalogue, data)
        elif "key" in part:
            self.form = TagForm(part, catalogue, data)
        uses = STRATEGIES[part["strategy"]].options if "strategy" in part else part
        self.has_criteria, self.has_tests = "priority" in uses, "where" in uses
        self.criteria = row_forms.criterion_rows(part, catalogue, data) if self.has_criteria else []
        tests = part.get("where", []) if self.has_tests else []
        self.tests = row_forms.filter_rows(tests, catalogue, data)

    @cached_property
    def picker(self) -> Picker | None:
        if "fields" not in self.part or self.part.get("tag"):
            return None
        return Picker(self.part["fields"], self._catalogue, self._draft.search)

    def apply(self) -> None:
        for form in filter(None, [self.form, *row_forms.forms_in([*self.criteria, *self.tests])]):
            form.apply()
