"""The history pages: list past merges, show one, undo it, and erase a person's data."""

from typing import Any

from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.translation import gettext as _
from django.views.decorators.http import require_http_methods, require_safe

from crm_merge import access, actions
from crm_merge.access import SEE_HISTORY
from crm_merge.conf import setting
from crm_merge.errors import UndoRefused
from crm_merge.models import CrossMatch, Merge
from crm_merge.queries.history import find_merges
from crm_merge.queries.plans import MergeDetails, instances, merge_details, undo_preview
from crm_merge.record_names import names_of
from crm_merge.undo.plan import UndoPlan
from crm_merge.views.base import chosen_schema, cleaned, find, page, page_url, redirect_to
from crm_merge.views.comparison import ComparisonTable, Explanation
from crm_merge.views.formatting import ValueFormatter, distinguishing_values
from crm_merge.views.forms import QueueForm, SearchForm
from crm_merge.views.preview_context import column_heads, unplaced_lines
from crm_merge.views.related_rows import RelatedRowDescriber
from crm_merge.views.wording import words_for

PAGE_SIZE = 50


@page(*SEE_HISTORY)
@require_safe
def history(request: HttpRequest) -> HttpResponse:
    schema, form = chosen_schema(request), SearchForm(request.GET)
    text, before = cleaned(form)["q"], form.cleaned_data["before"]
    entries, older = find_merges(schema, request.user, text=text, before=before, most=PAGE_SIZE)
    context = {
        "schema": schema,
        "section": "history",
        "form": form,
        "text": text,
        "entries": entries,
        "days": setting("SNAPSHOT_DAYS"),
        "newest_url": before and page_url("history", schema, q=text),
        "older_url": older and page_url("history", schema, q=text, before=older),
    }
    return render(request, "crm_merge/history.html", context)


@page(*SEE_HISTORY)
@require_safe
def merge(request: HttpRequest, pk: int) -> HttpResponse:
    found = find(access.visible_merges(request.user, only=pk), pk)
    details, run = merge_details(found), found.run
    context = _base_context(found) | {
        "set": access.visible_sets(request.user, found.schema).filter(merge=found).first(),
        "match": _undone_match(found, request.user),
        "run": run and access.visible_runs(request.user, run.schema).filter(pk=run.pk).first(),
        "others": _merge_chain(found, request.user).exclude(pk=pk)[:PAGE_SIZE],
        "days": setting("SNAPSHOT_DAYS"),
        **(_before_and_after(found, details, request.user) if details else {}),
    }
    return render(request, "crm_merge/merge.html", context)


def _undone_match(found: Merge, user: access.User) -> CrossMatch | None:
    if found.kind == Merge.Kind.MERGE:
        return None
    return access.visible_matches(user).filter(merge=found, state=CrossMatch.State.UNDONE).first()


def _base_context(found: Merge) -> dict[str, Any]:
    return {
        "schema": found.schema,
        "section": "history",
        "merge": found,
        "is_person": found.schema.is_about_people,
        "history_url": page_url("history", found.schema),
    }


def _merge_chain(found: Merge, user: access.User) -> QuerySet[Merge]:
    """Return the merges that led to the same current record, newest first."""
    merges = access.visible_merges(user, found.schema)
    same = merges.filter(living_key=found.living_key).exclude(living_key=None)
    if found.converted_in_id:
        same = access.visible_merges(user).filter(pk=found.converted_in_id)
    return same.defer("snapshot").order_by("-pk")


def _before_and_after(found: Merge, details: MergeDetails, user: access.User) -> dict[str, Any]:
    formatter, members = ValueFormatter(user), list(details.before)
    formatter.add_names(found.schema, details.names)
    places = {key: at for at, key in enumerate(details.keys.values())}

    def why(name: str) -> Explanation:
        unchanged = details.after.get(name) == details.before[found.survivor].get(name)
        kept = ("kept", [found.survivor_key], "") if unchanged else ("", [], "")
        outcome, keys, reason = details.reasons.get(name, kept)
        return outcome, [places[key] for key in keys if key in places], reason

    different, same = ComparisonTable(
        layout=details.layout,
        records=list(details.before.values()),
        after=details.after,
        dropped=details.dropped,
        why=why,
        formatter=formatter,
        pinned=details.reasons,
    ).lines()
    heads = column_heads(found.schema, details.names, found.survivor, details.converted)
    related = RelatedRowDescriber(
        found.schema, formatter, members, details.folded, (), details.converted
    )
    return {
        "details": details,
        "name": details.name,
        "heads": heads,
        "survivor": heads[places[found.survivor_key]],
        "different": different,
        "same": same,
        "converted": details.converted,
        "unplaced": unplaced_lines(details.converted, formatter),
        "folds": related.collapsed_rows(),
    }


@page("undo")
@require_http_methods(["GET", "HEAD", "POST"])
def undo(request: HttpRequest, pk: int) -> HttpResponse:
    found, user = find(access.visible_merges(request.user, only=pk), pk), request.user
    problems = []
    # The list that the user was reviewing, if the undo comes from the notice above it.
    queue = QueueForm(request, found.schema) if "reviewing" in request.GET else None
    if request.method == "POST":
        try:
            notes = actions.undo(found, user=user).notes
        except UndoRefused as refusal:
            problems = refusal.problems
        else:
            # The records that came back may be ones that this user cannot see.
            seen = access.visible_merges(user, found.schema).filter(pk=pk).exists()
            url = page_url("merge", None, pk) if seen else page_url("history", found.schema)
            if queue:
                undone = access.visible_sets(user, found.schema).filter(merge=found).first()
                url = queue.url("set", undone.pk) if undone else queue.url("sets")
            if found.undone_by and found.undone_by != user:
                notice = _("Already undone by %s.") % found.undone_by.get_username()
                return redirect_to(request, url, notice, messages.WARNING)
            done = words_for(found.kind)["undone"]
            return redirect_to(request, url, " ".join([done, *notes]))
    if found.undone_at:
        return redirect_to(request, page_url("merge", None, pk))
    plan = actions.preview_undo(found, user=user)
    problems = problems or plan.problems
    blocked = any(problem.code == "later_merge" for problem in problems)
    context = _base_context(found) | {
        "problems": problems,
        "list_url": queue and queue.url("sets"),
        "later": _merge_chain(found, user).filter(undone_at=None).first() if blocked else None,
        **({} if problems else _undo_effects(plan, user)),
    }
    return render(request, "crm_merge/undo.html", context)


def _undo_effects(plan: UndoPlan, user: access.User) -> dict[str, Any]:
    preview, formatter = undo_preview(plan), ValueFormatter(user)
    before, after, columns = preview.before, preview.after, preview.layout.columns
    names = {record.pk: name for name, record, _values in preview.restored}
    formatter.add_names(preview.restored_schema, names)
    formatter.prefetch_records(columns.values(), before, after)
    return {
        "name": preview.name,
        "returning": [(n, distinguishing_values([r], n)) for n, r, _values in preview.restored],
        "reverts": [
            (c.label, formatter.text(c, before.get(c.name)), formatter.text(c, after.get(c.name)))
            for c in preview.reverted
        ],
        "kept": [(c.label, formatter.text(c, before.get(c.name))) for c in preview.kept_edits],
        "opt_outs": [columns[n].label for n in plan.opt_outs],
        "related": preview.related,
        "notes": plan.notes,
    }


@page("configure")
@require_http_methods(["GET", "HEAD", "POST"])
def erase(request: HttpRequest, pk: int) -> HttpResponse:
    found = find(access.visible_merges(request.user, only=pk), pk)
    if found.converted_in_id:
        return redirect_to(request, page_url("erase", None, found.converted_in_id))
    schema, key = found.schema, found.living_key
    if key is None or found.erased_at:
        return redirect_to(request, page_url("merge", None, pk))
    if request.method == "POST":
        actions.erase(schema.model, key, user=request.user)
        if schema.is_about_people:
            notice = _("This person's merge history is erased.")
        else:
            notice = _("This record's merge history is erased.")
        return redirect_to(request, page_url("merge", None, pk), notice)
    names = names_of(instances(schema, [schema.table.pk(key)]).values())
    context = _base_context(found) | {
        "name": names[0] if names else found,
        "count": _merge_chain(found, request.user).filter(erased_at=None).count(),
    }
    return render(request, "crm_merge/erase.html", context)
