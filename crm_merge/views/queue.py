"""The queue page, which lists duplicate sets, and its bulk actions."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from django.contrib import messages
from django.core.exceptions import BadRequest
from django.db.models import Max, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.translation import gettext as _
from django.utils.translation import ngettext
from django.views.decorators.http import require_POST, require_safe

from crm_merge import access, matching
from crm_merge.access import SEE_SETS
from crm_merge.actions import bulk
from crm_merge.errors import Refused
from crm_merge.models import Confidence, DuplicateSet
from crm_merge.queries.queue import members_of, workloads
from crm_merge.record_names import names_of
from crm_merge.schema.schema import Schema
from crm_merge.sets import visits
from crm_merge.sets.facets import facets
from crm_merge.views.assign import assign_selection
from crm_merge.views.base import as_id, chosen_schema, page, page_url, redirect_to
from crm_merge.views.done_notice import done_notice
from crm_merge.views.formatting import ValueFormatter, distinguishing_values, plural
from crm_merge.views.forms import QueueForm
from crm_merge.views.navigation import go_to_next

PAGE_SIZE = 50
_MOST_NAMED = 5
_MOST_LISTED = 10


@page(*SEE_SETS)
@require_safe
def sets(request: HttpRequest) -> HttpResponse:
    schema = chosen_schema(request)
    form = QueueForm(request, schema)
    queue = form.queue
    counts, current = queue.page(as_id(request.GET.get("page")) or 1, PAGE_SIZE)
    total = counts[queue.state]
    light = DuplicateSet.objects.defer("outline", "choices", *DuplicateSet.SEARCH_COLUMNS)
    found = light.select_related("assigned_to", "decided_by").in_bulk(list(current))
    rows = _rows(schema, [found[pk] for pk in current if pk in found], request.user, form.chosen)
    form.offer_assignees(str(who.get_username()) for who in workloads(schema, request.user))
    labels = {
        "open": _("Open"),
        "mine": _("Mine"),
        "held": _("Held"),
        "queued": _("Queued"),
        "dismissed": _("Not duplicates"),
        "all": _("All"),
    }
    # The overview links to these.
    rare = {"waiting": _("Waiting"), "merged": _("Merged"), "undone": _("Undone")}
    labels |= {tab: label for tab, label in rare.items() if tab == queue.state}
    url = partial(form.url, "sets")
    context = {
        "schema": schema,
        "section": "sets",
        "plural": plural(schema),
        "form": form,
        "state": queue.state,
        "tabs": [(tab, label, counts[tab], url(state=tab)) for tab, label in labels.items()],
        "facets": [
            (form[name], sorted({text for row in rows for text in row["facets"][at]}))
            for at, name in enumerate(facets(schema))
        ],
        "rows": rows,
        "page": current,
        "previous_url": current.has_previous() and url(page=current.number - 1),
        "next_url": current.has_next() and url(page=current.number + 1),
        "filtered": bool(form.chosen.keys() - {"state", "sort"}),
        "clear_url": page_url("sets", schema, state=form.chosen.get("state")),
        "bulk_url": form.url("bulk"),
        "start_url": form.url("start"),
        "file_urls": {kind: form.url("review_file", format=kind) for kind in ("xlsx", "csv")},
        "decide_url": page_url("decide", schema),
        "mixed": queue.state in ("all", "mine", "waiting"),
        "first": next((row for row in rows if row["waiting"]), None),
        "counted": total is not None,
        "may_dismiss_all": total is not None and total <= bulk.MOST_DISMISSED,
        "done": done_notice(request, form),
    }
    return render(request, "crm_merge/sets.html", context)


@page(*SEE_SETS)
@require_safe
def start(request: HttpRequest) -> HttpResponse:
    """Open the first set of the list that no colleague has."""
    form = QueueForm(request, chosen_schema(request))
    return go_to_next(request, form, [form.queue.waiting()])


def _rows(
    schema: Schema, found: Sequence[DuplicateSet], user: access.User, filters: dict[str, str]
) -> list[dict[str, Any]]:
    members = members_of(schema, [each.pk for each in found], user, _MOST_NAMED)
    records = [record for own in members.values() for record in own]
    names = dict(zip(map(id, records), names_of(records), strict=True))
    formatter, columns = ValueFormatter(user), facets(schema).values()
    formatter.prefetch((c, getattr(record, c.source)) for c in columns for record in records)
    doubtful = [each for each in found if each.is_live and each.confidence != Confidence.CERTAIN]
    reasons = matching.describe(schema, doubtful, user)
    visitors = visits.visitors([each.pk for each in found if each.is_live], user)
    rows, confidences = [], {c.value: str(c.label) for c in Confidence}
    for each in found:
        own = members[each.pk]
        name, *others = dict.fromkeys(names[id(record)] for record in own) or [str(each)]
        texts = [{formatter.text(c, getattr(record, c.source)) for record in own} for c in columns]
        rows.append(
            {
                "set": each,
                "url": page_url("set", schema, each.pk, **filters),
                "name": name,
                "others": others,
                "reason": reasons.get(each.pk, ""),
                "particulars": distinguishing_values(own, " ".join([name, *others])),
                "facets": [sorted(values - {""}, key=str.lower) for values in texts],
                "waiting": each.state in DuplicateSet.WAITING,
                "visitors": visitors[each.pk],
                "confidence": confidences[each.confidence],
                "has_people": bool(
                    visitors[each.pk] or each.assigned_to_id or each.is_approved or not each.is_live
                ),
            }
        )
    return rows


@page(*SEE_SETS)
@require_POST
def bulk_action(request: HttpRequest) -> HttpResponse:
    """Show what a bulk action would do, or run it if the fingerprint still matches."""
    schema, user, post = chosen_schema(request), request.user, request.POST
    form = QueueForm(request, schema)
    queueing = post.get("action", "").startswith("queue")
    action = post.get("action", "").removesuffix("_all")
    if action not in ("queue", "dismiss", "assign"):
        raise BadRequest(_("There is no such decision."))
    chosen, hidden_fields = _selection(request, form)
    if action == "assign":
        return assign_selection(request, form, chosen, hidden_fields)
    list_url, refusal = page_url("sets", schema, **form.chosen), None
    if fingerprint := post.get("fingerprint"):
        try:
            return redirect_to(
                request, list_url, _run_bulk_action(request, schema, chosen, queueing)
            )
        except Refused as error:
            refusal = str(error)
    summarise = bulk.summarise_queueing if queueing else bulk.summarise_dismissal
    summary = summarise(schema, chosen, user=user)
    if not summary.set_ids:
        if fingerprint:
            return redirect_to(
                request,
                list_url,
                _("Those sets have been dealt with, so nothing more was done."),
                messages.WARNING,
            )
        notice = _("Select at least one open or held set.")
        return redirect_to(request, list_url, notice, messages.WARNING)
    formatter, effects = ValueFormatter(user), summary.effects.values()
    formatter.prefetch((effect.column, effect.example) for effect in effects)
    first = DuplicateSet.objects.filter(pk__in=summary.set_ids[:_MOST_LISTED]).order_by("pk")
    count = len(summary.set_ids)
    context = {
        "schema": schema,
        "section": "sets",
        "queueing": queueing,
        "summary": summary,
        "count": count,
        "removed": summary.records - count,
        "confidences": [(c, c.label, n) for c in Confidence if (n := summary.confidences[c])],
        "effects": [
            (effect, formatter.text(effect.column, effect.example))
            for effect in sorted(effects, key=lambda effect: (-effect.dropped, -effect.changed))
        ],
        "held": summary.held.most_common(),
        "held_count": summary.held.total(),
        "rows": _rows(schema, list(first), user, form.chosen),
        "unlisted": max(count - _MOST_LISTED, 0),
        "carried": hidden_fields,
        "refusal": refusal,
        "reasons": DuplicateSet.REASONS,
        "typed_reason": post.get("reason", ""),
        "longest_reason": DuplicateSet.LONGEST_REASON,
        "list_url": list_url,
    }
    return render(request, "crm_merge/bulk.html", context)


def _selection(
    request: HttpRequest, form: QueueForm
) -> tuple[QuerySet[DuplicateSet], list[tuple[str, Any]]]:
    """Return the selected sets, and the hidden form fields that select them again."""
    action = request.POST["action"]
    if not action.endswith("_all"):
        ids = _numbers(request, "set")
        hidden_fields = [("action", action), *(("set", pk) for pk in ids)]
        return DuplicateSet.objects.filter(pk__in=ids), hidden_fields
    # Leave out sets that a scan finds while the user is reading the summary.
    (last, *_rest) = _numbers(request, "last") or [DuplicateSet.objects.aggregate(n=Max("pk"))["n"]]
    return form.queue.sets().filter(pk__lte=last or 0), [("action", action), ("last", last)]


def _numbers(request: HttpRequest, name: str) -> list[int]:
    ids = list(map(as_id, request.POST.getlist(name)))
    if None in ids:
        raise BadRequest(_("There is no such set."))
    return [pk for pk in ids if pk is not None]


def _run_bulk_action(
    request: HttpRequest, schema: Schema, chosen: QuerySet[DuplicateSet], queueing: bool
) -> str:
    seen, reason, user = request.POST["fingerprint"], request.POST.get("reason", ""), request.user
    if queueing:
        run = bulk.queue_selection(schema, chosen, fingerprint=seen, user=user)
        return ngettext(
            "%(count)d set is queued for merging, in run %(run)d.",
            "%(count)d sets are queued for merging, in run %(run)d.",
            run.total,
        ) % {"count": run.total, "run": run.pk}
    count = bulk.dismiss_selection(schema, chosen, fingerprint=seen, reason=reason, user=user)
    return ngettext(
        "%(count)d set is marked as not duplicates.",
        "%(count)d sets are marked as not duplicates.",
        count,
    ) % {"count": count}
