"""One set's page: the preview, the choices made on it, and the decision."""

import json
from typing import Any

from django.core.exceptions import BadRequest
from django.forms import Form
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.translation import gettext as _
from django.views.decorators.http import require_http_methods, require_safe

from crm_merge import access, actions
from crm_merge.access import SEE_SETS
from crm_merge.actions import edit_sets
from crm_merge.errors import MergeRefused
from crm_merge.merge.plan import Plan
from crm_merge.models import DuplicateSet
from crm_merge.queries.queue import members_of
from crm_merge.queries.record_names import names_of
from crm_merge.schema.columns import Column
from crm_merge.views.base import find, page, page_url, redirect_to
from crm_merge.views.done_notice import done_notice
from crm_merge.views.formatting import distinguishing_values
from crm_merge.views.forms import QueueForm, can_type, value_form
from crm_merge.views.preview_context import PreviewContext, groups_of
from crm_merge.views.preview_state import PreviewState


@page(*SEE_SETS)
@require_http_methods(["GET", "HEAD", "POST"])
def preview(request: HttpRequest, pk: int) -> HttpResponse:
    set_page = _SetPage(request, find(access.visible_sets(request.user), pk))
    return set_page.decide() if "decide" in request.POST else set_page.show()


@page(*SEE_SETS)
@require_safe
def skip(request: HttpRequest, pk: int) -> HttpResponse:
    set_page = _SetPage(request, find(access.visible_sets(request.user), pk))
    next_pk = set_page.filters.queue.after(pk)
    return set_page.go_to_next(next_pk, "" if next_pk else _("That was the last set in this list."))


class _SetPage:
    def __init__(self, request: HttpRequest, duplicate_set: DuplicateSet) -> None:
        self.request, self.user, self.set = request, request.user, duplicate_set
        self.schema = duplicate_set.schema
        self.filters = QueueForm(request, self.schema)
        if request.method == "POST":
            self.state = PreviewState.posted(duplicate_set, request.POST.get("sheet", ""))
        else:
            self.state = PreviewState.stored(duplicate_set)
        self.editing = ""
        self.editor: Form | None = None

    def decide(self) -> HttpResponse:
        decision, state = self.request.POST["decide"], self.state
        next_pk = self.filters.queue.after(self.set.pk)
        options = {"fingerprint": state.fingerprint, "user": self.user, **state.arguments()}
        try:
            if decision == "merge":
                return self.go_to_next(next_pk, merged=actions.merge_set(self.set, **options).pk)
            if decision == "queue":
                actions.queue(self.set, **options)
            elif decision == "dismiss":
                actions.dismiss(self.set, shown=state.keys, user=self.user)
            else:
                raise BadRequest(_("There is no such decision."))
        except MergeRefused as refusal:
            self.set.refresh_from_db()
            return self.show(refusal)
        return self.go_to_next(next_pk, decided=self.set.pk)

    def go_to_next(self, next_pk: int | None, notice: str = "", **done: int) -> HttpResponse:
        name, args = ("set", [next_pk]) if next_pk else ("sets", [])
        return redirect_to(self.request, self._url(name, *args, **done), notice)

    def show(self, refusal: MergeRefused | None = None) -> HttpResponse:
        if not self.set.is_live:
            return self._without_plan()
        try:
            plan = self._plan()
        except MergeRefused:
            self.set.refresh_from_db()
            return self._without_plan()
        # Compared before the new choice is applied, so that only others' changes count.
        changes = self.state.changes(plan)
        try:
            if self.request.method == "POST" and not refusal and self._apply_button(plan):
                plan = self._plan()
        except MergeRefused as error:
            refusal = error
        if not self.set.is_live:
            return redirect_to(self.request, self._url("set", self.set.pk))
        preview_context = PreviewContext(plan, self.user)
        shown = {problem.message for problem in plan.problems}
        refused = refusal.problems if refusal else []
        context = preview_context.context(self.editing, self.editor) | {
            "sheet": self.state.token(plan),
            "taken_out": "take_out" in self.request.POST and not refusal and not self.editor,
            "editing_name": self.editing,
            "stale": changes is not None,
            "changes": preview_context.describe(changes or []),
            "refusals": [
                p.message for p in refused if p.code != "stale" and p.message not in shown
            ],
            "reason": preview_context.reason(self.set),
            "held_for": [p["message"] for p in self.set.problems if p["message"] not in shown],
        }
        return self._render("preview", context)

    def _plan(self) -> Plan:
        return actions.preview_set(self.set, user=self.user, **self.state.arguments())

    def _apply_button(self, plan: Plan) -> bool:
        """Apply the button that was pressed. Return whether the plan must be rebuilt."""
        post, state = self.request.POST, self.state
        groups = {name: fields for name, (_title, fields) in groups_of(plan).items()}
        typed = "editing" in post and "cancel" not in post and self._apply_typed(plan, groups)
        if self.editor:
            return False
        if "survivor" in post:
            state.survivor = state.key_at(post["survivor"])
        elif "pick" in post:
            position, _colon, name = post["pick"].partition(":")
            state.pick(self._column(plan, name).name, state.key_at(position), groups.get(name, ()))
        elif "release" in post:
            state.clear(post["release"], groups.get(post["release"], ()))
        elif "keep" in post:
            state.keep(plan, *_parse_row_choice(post["keep"]))
        elif "take_out" in post:
            leaving = [state.key_at(post["take_out"])]
            edit_sets.split(self.set, leaving, shown=state.keys, user=self.user)
            self.set.refresh_from_db()
        elif "edit" in post:
            self.editing = post["edit"]
            self.editor = self._value_form(plan, self.editing)
            return typed
        else:
            return typed
        return True

    def _apply_typed(self, plan: Plan, groups: dict[str, tuple[str, ...]]) -> bool:
        """Store the typed value if it is valid. Any button but Cancel submits it."""
        post, name = self.request.POST, self.request.POST["editing"]
        form = self._value_form(plan, name, post)
        if not form.is_valid():
            self.editing, self.editor = name, form
        elif "apply" in post or form.has_changed():
            self.state.set_typed(name, form.cleaned_data["typed"], groups.get(name, ()))
            return True
        return False

    def _value_form(self, plan: Plan, name: str, data: Any = None) -> Form:
        if not can_type(column := self._column(plan, name), plan.values[name]):
            raise BadRequest(_("%s can only be taken from one of the records.") % column.label)
        return value_form(column, plan.values[name], data)

    def _column(self, plan: Plan, name: str) -> Column:
        if name not in plan.values:
            raise BadRequest(_("This merge does not decide such a field."))
        return plan.layout.columns[name]

    def _without_plan(self) -> HttpResponse:
        """Render the page of a set that is already decided or has lost a record."""
        if self.request.method == "POST":
            return redirect_to(self.request, self._url("set", self.set.pk, late=1))
        (records,) = members_of(self.schema, [self.set.pk], self.user, self.set.size).values()
        named = zip(names_of(records), records, strict=True)
        context = {
            "records": [(name, distinguishing_values([record], name)) for name, record in named],
            "late": "late" in self.request.GET,
        }
        return self._render("settled", context)

    def _render(self, template: str, context: dict[str, Any]) -> HttpResponse:
        pk = self.set.pk
        context |= {
            "schema": self.schema,
            "section": "sets",
            "set": self.set,
            "done": done_notice(self.request),
            "list_url": self._url("sets"),
            **{f"{name}_url": self._url(name, pk) for name in ("set", "skip", "fix", "reopen")},
        }
        return render(self.request, f"crm_merge/{template}.html", context)

    def _url(self, name: str, *args: Any, **query: Any) -> str:
        return page_url(name, self.schema, *args, **self.filters.chosen, **query)


def _parse_row_choice(posted: str) -> list[str]:
    try:
        relation, key, rival = map(str, json.loads(posted))
    except (ValueError, TypeError):
        raise BadRequest(_("There is no such related row.")) from None
    return [relation, key, rival]
