"""The Matches page, which lists the matches between two models, and its bulk actions."""

from collections.abc import Sequence
from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import BadRequest
from django.core.paginator import Paginator
from django.db.models import Count, Max, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path
from django.utils.text import capfirst
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext
from django.views.decorators.http import require_POST, require_safe

from crm_merge import access, actions
from crm_merge.access import SEE_SETS
from crm_merge.actions.conversions import start_match_run
from crm_merge.actions.cross_matches import REOPENABLE, dismiss_matches
from crm_merge.errors import Refused
from crm_merge.models import Confidence, CrossMatch
from crm_merge.queries import cross_matches
from crm_merge.registry import model_matches
from crm_merge.schema.matches import CONVERT, ModelMatch
from crm_merge.views.base import as_id, chosen_schema, cleaned, find, page, page_url, redirect_to
from crm_merge.views.formatting import distinguishing_values
from crm_merge.views.forms import SearchForm

State = CrossMatch.State

PAGE_SIZE = 50
_MOST_LISTED = 10
_DONE = "done"
_TABS = (State.OPEN, State.HELD, _DONE, State.DISMISSED, State.UNDONE)


class MatchFilterForm(forms.Form):
    state = forms.ChoiceField(choices=[(tab, tab) for tab in _TABS], required=False)
    q = SearchForm.base_fields["q"]
    confidence = forms.ChoiceField(
        label=gettext_lazy("Confidence"),
        choices=[("", gettext_lazy("Any")), *Confidence.choices],
        required=False,
    )


class MatchList:
    """The two models and the filters that a request names."""

    def __init__(self, request: HttpRequest) -> None:
        self.user, self.schema = request.user, chosen_schema(request)
        self.model_match = _chosen_model_match(request)
        self.form = MatchFilterForm(request.GET)
        self.filters = {name: value for name, value in cleaned(self.form).items() if value}
        self.tab = self.filters.get("state", State.OPEN)
        self.converts = self.model_match.action == CONVERT

    def state_of(self, tab: str) -> Any:
        done = State.CONVERTED if self.converts else State.LINKED
        return done if tab == _DONE else State(tab)

    def in_any_state(self) -> QuerySet[CrossMatch]:
        found = cross_matches.current_matches(self.model_match, self.user)
        if confidence := self.filters.get("confidence"):
            found = found.filter(confidence=confidence)
        if words := self.filters.get("q"):
            found = found.filter(cross_matches.having_words(self.model_match, words))
        return found

    def matches(self) -> QuerySet[CrossMatch]:
        return self.in_any_state().filter(state=self.state_of(self.tab))

    def url(self, name: str = "matches", **query: Any) -> str:
        return matches_url(self.model_match, name, **self.filters | query)

    def context(self) -> dict[str, Any]:
        source, target = self.model_match.source, self.model_match.target
        return {
            "schema": self.schema,
            "section": "matches",
            "title": _title(self.model_match),
            "model_match": self.model_match,
            "converts": self.converts,
            "source_name": source.model._meta.verbose_name,
            "target_name": target.model._meta.verbose_name,
        }


def matches_url(model_match: ModelMatch, name: str = "matches", **query: Any) -> str:
    return page_url(name, model_match.source, to=model_match.target.label.lower(), **query)


def _title(model_match: ModelMatch) -> str:
    sides = {"source": model_match.source, "target": model_match.target}
    names = {side: schema.model._meta.verbose_name_plural for side, schema in sides.items()}
    return str(capfirst(_("%(source)s to %(target)s") % names))


def _chosen_model_match(request: HttpRequest) -> ModelMatch:
    """Return the match that `?model=` and `?to=` name. Without `to`, conversions come first."""
    schema = chosen_schema(request)
    if label := request.GET.get("to"):
        found = [match for match in schema.matches if match.target.label.lower() == label.lower()]
    else:
        found = sorted(model_matches(schema), key=lambda m: m.action != CONVERT)
    if not found:
        raise Http404(_("These kinds of record are not matched against each other."))
    return found[0]


@page(*SEE_SETS)
@require_safe
def matches(request: HttpRequest) -> HttpResponse:
    listed, user = MatchList(request), request.user
    ids = cross_matches.ids_by_state(listed.in_any_state())
    counts = {state: sum(map(len, own.values())) for state, own in ids.items()}
    state, filtered = listed.state_of(listed.tab), bool(listed.filters.keys() - {"state"})
    in_order = [pk for own in ids[state].values() for pk in own]
    current = Paginator(in_order, PAGE_SIZE).get_page(request.GET.get("page"))
    shown = cross_matches.best_first(CrossMatch.objects.filter(pk__in=list(current)))
    waiting = state in CrossMatch.LIVE
    kinds = [
        {
            "title": _title(other),
            "url": matches_url(other),
            "count": counts[State.OPEN]
            if other == listed.model_match and not filtered
            else cross_matches.current_matches(other, user).filter(state=State.OPEN).count(),
            "current": other == listed.model_match,
        }
        for other in sorted(model_matches(), key=lambda match: match.action != CONVERT)
    ]
    states = {tab: listed.state_of(tab) for tab in _TABS}
    context = {
        **listed.context(),
        "kinds": kinds if len(kinds) > 1 else [],
        "form": listed.form,
        "tab": listed.tab,
        "tabs": [(tab, s.label, counts[s], listed.url(state=tab)) for tab, s in states.items()],
        "rows": _rows(list(shown), user),
        "waiting": waiting,
        "reopenable": state in REOPENABLE,
        "certain": waiting and len(ids[state][Confidence.CERTAIN]),
        "page": current,
        "previous_url": current.has_previous() and listed.url(page=current.number - 1),
        "next_url": current.has_next() and listed.url(page=current.number + 1),
        "filtered": filtered,
        "clear_url": listed.url(q="", confidence=""),
        "bulk_url": listed.url("bulk_matches"),
    }
    return render(request, "crm_merge/matches/list.html", context)


def _rows(found: Sequence[CrossMatch], user: access.User) -> list[dict[str, Any]]:
    return [
        {
            "about": about,
            "url": page_url("match", None, about.match.pk),
            "particulars": distinguishing_values(filter(None, [about.record]), about.name),
            "match_particulars": distinguishing_values(
                filter(None, [about.match_record]), about.match_name
            ),
        }
        for about in cross_matches.describe_matches(found, user)
    ]


@page(*SEE_SETS)
@require_POST
def bulk_action(request: HttpRequest) -> HttpResponse:
    """Dismiss the selected matches. To convert or link them, first show a summary."""
    listed, action = MatchList(request), request.POST.get("action")
    if action not in ("dismiss", "apply", "apply_certain"):
        raise BadRequest(_("There is no such decision."))
    access.require(listed.user, "review" if action == "dismiss" else "merge_in_bulk")
    chosen, carried = _selection(request, listed)
    if not (ids := list(chosen.values_list("pk", flat=True))):
        notice = _("Select at least one match that is still waiting.")
        return redirect_to(request, listed.url(), notice, messages.WARNING)
    if action == "dismiss":
        count = dismiss_matches(listed.model_match, ids, user=listed.user)
        notice = ngettext("%d match is dismissed.", "%d matches are dismissed.", count) % count
        return redirect_to(request, listed.url(), notice)
    if (confidence := request.POST.get("confidence")) in Confidence.values:
        return _start_run(request, listed, ids, confidence)
    counts = dict(chosen.values_list("confidence").annotate(Count("pk")))
    lowest = max(counts, key=Confidence.values.index, default=Confidence.CERTAIN)
    context = {
        **listed.context(),
        "count": len(ids),
        "confidences": [(c.value, c.label, counts[c]) for c in Confidence if c in counts],
        "lowest": lowest,
        "rows": _rows(list(cross_matches.best_first(chosen)[:_MOST_LISTED]), listed.user),
        "unlisted": max(len(ids) - _MOST_LISTED, 0),
        "carried": [("action", action), ("confidence", lowest), *carried],
        "list_url": listed.url(),
    }
    return render(request, "crm_merge/matches/bulk.html", context)


def _selection(
    request: HttpRequest, listed: MatchList
) -> tuple[QuerySet[CrossMatch], list[tuple[str, Any]]]:
    """Return the selected matches that are waiting, and the form fields that select them again."""
    waiting = listed.matches().filter(state__in=CrossMatch.LIVE)
    if request.POST["action"] != "apply_certain":
        ids = [pk for pk in map(as_id, request.POST.getlist("match")) if pk is not None]
        return waiting.filter(pk__in=ids), [("match", pk) for pk in ids]
    # Leave out the matches that a scan finds while the user is reading the summary.
    last = as_id(request.POST.get("last")) or CrossMatch.objects.aggregate(n=Max("pk"))["n"] or 0
    return waiting.filter(confidence=Confidence.CERTAIN, pk__lte=last), [("last", last)]


def _start_run(
    request: HttpRequest, listed: MatchList, ids: list[int], confidence: str
) -> HttpResponse:
    model_match = listed.model_match
    try:
        run = start_match_run(
            model_match.source.model,
            model_match.action,
            to=model_match.target.model,
            matches=ids,
            confidence=confidence,
            dry_run="dry_run" in request.POST,
            background=True,
            user=listed.user,
        )
    except Refused as refusal:
        return redirect_to(request, listed.url(), str(refusal), messages.ERROR)
    return redirect_to(request, page_url("run", None, run.pk))


@page("review")
@require_POST
def reopen(request: HttpRequest, pk: int) -> HttpResponse:
    match = find(access.visible_matches(request.user), pk)
    url = matches_url(match.model_match)
    try:
        reopened = actions.reopen_match(match, user=request.user)
    except Refused as refusal:
        return redirect_to(request, url, str(refusal), messages.WARNING)
    if reopened.is_live:
        return redirect_to(request, url, _("The match is open again."))
    notice = _("The decision is taken back. These two records have changed or been merged since.")
    return redirect_to(request, url, notice, messages.INFO)


urlpatterns = [
    path("matches/", matches, name="matches"),
    path("matches/bulk/", bulk_action, name="bulk_matches"),
    path("matches/<int:pk>/reopen/", reopen, name="reopen_match"),
]
