"""What the editor's buttons do to a draft. A button's value is "verb" or "verb:argument"."""

from copy import deepcopy
from typing import Any

from django.core.exceptions import BadRequest
from django.utils.translation import gettext as _

from crm_merge.admin.rules import lookup_tables, transform_parts
from crm_merge.admin.rules.before_and_after import BeforeAndAfter
from crm_merge.admin.rules.cards import Cards
from crm_merge.admin.rules.draft import TRANSFORMS, Part, RuleDraft, view_of
from crm_merge.admin.rules.expanded_part import Picker
from crm_merge.admin.rules.field_choices import FieldChoices
from crm_merge.admin.rules.ready_made import ReadyMade
from crm_merge.admin.rules.samples import Samples
from crm_merge.admin.rules.transform_forms import new_points, new_test
from crm_merge.errors import Refused
from crm_merge.rules.overruled import all_built_in
from merge_rules import InvalidRules
from merge_rules.transforms.steps import lookup_key

VIEWS = ("rules", "transforms", "fields", "impact")
MOST_PROPOSED = 200


class ButtonActions:
    """Runs one button command, and records what to announce and which control to focus."""

    def __init__(self, draft: RuleDraft, field_choices: FieldChoices, samples: Samples) -> None:
        self.draft, self.samples = draft, samples
        self.field_choices = field_choices
        self.status = ""
        #: Whether to show the status too, because nothing else on the page says what happened.
        self.shows_status = False
        self.focus = ""

    def run(self, command: str) -> None:
        verb, _colon, argument = command.partition(":")
        if verb != "undo":
            self.draft.undo = None
        if not verb:
            return
        if (method := getattr(self, f"do_{verb.replace('-', '_')}", None)) is None:
            raise BadRequest("The rule editor has no such button.")
        try:
            method(argument)
        except (LookupError, ValueError, TypeError) as error:
            raise BadRequest("That button does not belong to this draft.") from error

    # Navigation

    def do_view(self, view: str) -> None:
        self.draft.view = VIEWS[VIEWS.index(view)]
        self.focus = f"view-{view}"

    def do_open(self, key: str) -> None:
        if self.draft.part(key) is None:
            raise LookupError(key)
        self.draft.view, self.draft.open, self.draft.search = view_of(key), key, ""
        self.focus = f"{key}-toggle"

    def do_close(self, key: str) -> None:
        self.draft.open, self.focus = "", f"{key}-toggle"

    def do_page(self, number: str) -> None:
        self.draft.page, self.focus = int(number), "field-table"

    # Rules and tags

    def do_add_rule(self, name: str) -> None:
        rule = {"name": "", "fields": [name] if name else [], "tag": ""}
        self.draft.rules.append(rule | {"strategy": "fill_if_empty"})
        self.do_open(f"rule-{len(self.draft.rules) - 1}")
        self.focus = "id_part-strategy" if name else "id_search"

    def do_use_built_in(self, name: str) -> None:
        """Restore this field's built-in rule by removing its fields from the overruling rules."""
        draft = self.draft
        layout = self.field_choices.layout
        (built_in,) = (rule for rule in all_built_in(layout) if name in rule.fields)
        draft.undo, draft.open = deepcopy(draft.parts), ""
        naming = [r for r in draft.rules if set(built_in.fields) & set(draft.fields_of(r))]
        for rule in naming:
            part = draft.tag_of(rule) or rule
            part["fields"] = [other for other in part["fields"] if other not in built_in.fields]
        draft.rules[:] = [r for r in draft.rules if draft.fields_of(r) or r not in naming]
        self.status = _("The built-in rule decides %(name)s again.") % {"name": built_in.name}
        self.focus = "undo"

    def do_add_tag(self, _argument: str) -> None:
        tags = self.draft.tags
        key = max((int(tag["key"]) for tag in tags), default=-1) + 1
        tags.append({"key": str(key), "name": "", "fields": []})
        self.do_open(f"tag-{len(tags) - 1}")
        self.focus = "id_part-name"

    def do_up(self, index: str) -> None:
        self.focus = f"rule-{self._move(self.draft.rules, int(index), -1)}-up"

    def do_down(self, index: str) -> None:
        self.focus = f"rule-{self._move(self.draft.rules, int(index), 1)}-down"

    def _move(self, parts: list[Part], index: int, step: int) -> int:
        """Move a part one place, and keep the open one open. Returns its new index."""
        draft, opened = self.draft, self.draft.part(self.draft.open)
        place = _swap(parts, index, step)
        draft.open = next((key for key, part in draft.items() if part is opened), "")
        self.status = _("Moved to place %(place)s.") % {"place": place + 1}
        return place

    def do_remove(self, key: str) -> None:
        draft, (kind, index) = self.draft, key.split("-")
        draft.undo, draft.open = deepcopy(draft.parts), ""
        self.status = _("Removed: %(part)s.") % {"part": draft.title(key)}
        removed = draft.parts[kind if kind in TRANSFORMS else f"{kind}s"].pop(int(index))
        if kind == "derived":
            draft.rename_columns({removed["column"]: removed["name"]})
        for rule in (*draft.rules, *draft.standardise) if kind == "tag" else ():
            if rule["tag"] == removed["key"]:
                rule.update(tag="", fields=list(removed["fields"]))
                self.status = _("The tag is removed. The rules that used it keep its fields.")
        self.focus = "undo"

    def do_undo(self, _argument: str) -> None:
        if self.draft.undo:
            self.draft.parts, self.draft.undo, self.draft.open = self.draft.undo, None, ""
            self.status, self.focus = _("Put back."), "add-rule"
            if self.draft.view == "transforms":
                self.focus = "add-standardise"

    # Transforms

    def do_add_standardise(self, _argument: str) -> None:
        entries = self.draft.standardise
        entries.append({"fields": [], "tag": "", "steps": [{"step": "trim"}]})
        self.do_open(f"standardise-{len(entries) - 1}")
        self.focus = "id_search"

    def do_add_ready_made(self, _argument: str) -> None:
        draft = self.draft
        entries = ReadyMade(draft, self.field_choices, self.samples).entries()
        self.shows_status, self.focus = True, "add-ready-made"
        self.status = _("There is no other field with a role that has ready-made steps.")
        if entries:
            draft.undo, draft.open = deepcopy(draft.parts), ""
            added = RuleDraft.of({"standardise": entries}, name="", active=False)
            draft.standardise.extend(added.standardise)
            count = sum(len(entry["fields"]) for entry in entries)
            self.status = _("Fields given steps: %(count)s. Open them to see real values.") % {
                "count": count
            }

    def do_earlier(self, key: str) -> None:
        place = self._move(self.draft.standardise, int(key.removeprefix("standardise-")), -1)
        self.focus = f"standardise-{place}-toggle"

    def do_add_derived(self, _argument: str) -> None:
        columns = self.draft.derived
        columns.append(transform_parts.new_derived(columns))
        self.do_open(f"derived-{len(columns) - 1}")
        self.focus = "id_part-name"

    def do_add_step(self, _argument: str) -> None:
        self._add("steps", {"step": "trim"}, "step")

    def do_add_points(self, _argument: str) -> None:
        self._add("points", new_points(), "add")

    def do_propose(self, path: str) -> None:
        """Add rows to a step's table for the variants among the values that reach the step."""
        index = int(path.removeprefix("steps-"))
        step, cards = self._rows("steps")[index], Cards(self.draft, self.field_choices)
        self.shows_status, self.focus = True, f"id_{path}-table"
        try:
            values = BeforeAndAfter(cards, self.samples).values_reaching(index)
        except InvalidRules:
            self.status = _("Choose the field, and finish the steps before this one, first.")
            return
        except Refused as refusal:
            self.status = str(refusal)
            return
        text = step.get("table", "")
        known = {lookup_key(old): new for old, new in lookup_tables.read(text)[0].items()}
        proposed = [
            (old, known.get(lookup_key(new), new))
            for old, new in lookup_tables.propose(values).items()
            if lookup_key(old) not in known
            # It must not swap back a spelling that the table already leads to.
            and old not in known.values()
        ][:MOST_PROPOSED]
        step["table"] = "\n".join(filter(None, [text, lookup_tables.to_text(dict(proposed))]))
        sentence = _("Rows proposed from %(count)s values: %(rows)s. Delete any that are wrong.")
        if not proposed:
            sentence = _("No further variants were found among %(count)s values.")
        self.status = sentence % {"count": len(values), "rows": len(proposed)}

    def preselect_countries(self) -> None:
        """Give a newly chosen step that needs a country the likeliest field and country."""
        for step in (self.draft.shown_part or {}).get("steps", ()):
            options = transform_parts.options_of(step)
            if "country_field" in options and not step.keys() & {"braces", "country_field"}:
                names = [*self.draft.fields_of(self._part), self._part.get("from", "")]
                ready_made = ReadyMade(self.draft, self.field_choices, self.samples)
                column = self.field_choices.columns.get(names[0])
                step.update(options | ready_made.country_options(column))

    # The open part's fields

    @property
    def _part(self) -> Part:
        return dict(self.draft.items())[self.draft.open]

    @property
    def _picker(self) -> Picker:
        return Picker(self._part, self.field_choices, self.draft.search)

    def do_pick(self, name: str) -> None:
        self._choose([*self._part["fields"], name])

    def do_pick_first(self, _argument: str) -> None:
        if self.draft.search:
            self._choose([*self._part["fields"], *self._picker.offered[:1]])
            self.draft.search = ""

    def do_pick_all(self, _argument: str) -> None:
        self._choose([*self._part["fields"], *self._picker.offered])
        self.draft.search = ""

    def do_drop(self, name: str) -> None:
        self._choose([other for other in self._part["fields"] if other != name])

    def do_drop_all(self, _argument: str) -> None:
        dropped = set(self._picker.chosen)
        self._choose([name for name in self._part["fields"] if name not in dropped])

    def _choose(self, fields: list[str]) -> None:
        self._part["fields"] = list(dict.fromkeys(fields))
        self.status = _("Fields chosen: %(count)s.") % {"count": len(self._part["fields"])}
        self.focus = "id_search"

    # The open part's criteria and tests

    def do_add_criterion(self, _argument: str) -> None:
        self._add("priority", {"by": "highest", "field": ""}, "by")

    def do_add_test(self, path: str) -> None:
        self._add(path, new_test(), "field")

    def do_add_group(self, path: str) -> None:
        self._add(path or "where", {"any": [new_test()]}, "any-0-field")

    def do_raise_row(self, path: str) -> None:
        within, _dash, index = path.rpartition("-")
        place = _swap(self._rows(within), int(index), -1)
        self.focus = f"id_{within}-{place}-{'step' if within == 'steps' else 'by'}"

    def do_remove_row(self, path: str) -> None:
        within, _dash, index = path.rpartition("-")
        (rows := self._rows(within)).pop(int(index))
        self.focus = f"add-{within}"
        if not rows and within.endswith("-any"):
            self.do_remove_row(within.removesuffix("-any"))

    def _add(self, path: str, entry: Part, first_control: str) -> None:
        (rows := self._rows(path)).append(entry)
        self.focus = f"id_{path}-{len(rows) - 1}-{first_control}"

    def _rows(self, path: str) -> list[Part]:
        first, *steps = path.split("-")
        if first not in ("priority", "where", "steps", "points") or set(steps[1::2]) - {
            "any",
            "when",
        }:
            raise LookupError(path)
        rows: list[Part] = self._part.setdefault(first, [])
        for index, key in zip(steps[::2], steps[1::2], strict=True):
            rows = rows[int(index)][key]
        return rows

    # The impact view. It is computed when the page renders, so these only set its inputs.

    def do_continue(self, _argument: str) -> None:
        pass

    def do_try(self, number: str) -> None:
        self.draft.trial, self.focus = number or self.draft.trial, "trial"


def _swap(items: list[Any], index: int, step: int) -> int:
    """Move an item one place, unless it is at the end. Return its new index."""
    place = min(max(index + step, 0), len(items) - 1)
    items[index], items[place] = items[place], items[index]
    return place
