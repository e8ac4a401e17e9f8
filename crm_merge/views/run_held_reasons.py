"""The reasons on a run's page, each with links that add a rule to free its sets."""

from typing import Any
from urllib.parse import urlencode

from django.http import HttpRequest
from django.utils.translation import gettext as _

from crm_merge import access, links
from crm_merge.merge import auto_merge_holds
from crm_merge.models import Run
from crm_merge.runs import held_reasons
from crm_merge.runs.held_reasons import HeldReason, Offer

SHOWN = 20


def listing(request: HttpRequest, run: Run) -> dict[str, Any]:
    """The context of `runs/reasons.html`. Rules are offered once the run has ended."""
    found = held_reasons.reasons(run, request.user)
    if run.held + run.failed == 1 and not any(
        reason.code in auto_merge_holds.CODES for reason in found
    ):
        return {}  # The list of sets says it already.
    shown = found[:SHOWN]
    offering = bool(run.finished_at) and any(reason.offers for reason in shown)
    editor, how_to_add = _editor(request, run) if offering else ("", "")
    return {
        "reasons": [(reason, _offers(run, reason, editor) if offering else []) for reason in shown],
        "more_reasons": len(found) - len(shown),
        "overlapping": any(reason.only_reason != reason.sets for reason in shown),
        "how_to_add": how_to_add,
    }


def _editor(request: HttpRequest, run: Run) -> tuple[str, str]:
    """The address of the editor for this run's rules, and a sentence on how to add a rule."""
    if run.own_rules and not run.rule_version.rule_set_id:
        return "", _("This run’s rules were given in code, so ask a developer to add a rule there.")
    if not access.allowed(request.user, "configure"):
        return "", _(
            "To add a rule, ask an administrator who may configure duplicate management. "
            "A reviewer can also approve each set."
        )
    if url := links.admin_page("crm_merge_ruleset_offer", request):
        return url, _("The editor shows what a rule would change before you save it.")
    return "", _(
        "Rules are edited in the Django admin, which is not open to you. Ask an administrator, "
        "or load a rule with “dedupe rules load”."
    )


def _offers(run: Run, reason: HeldReason, editor: str) -> list[tuple[Offer, str]]:
    query = {"run": run.pk, "hold": reason.code, "field": reason.field_name}
    return [
        (offer, editor and f"{editor}?{urlencode(query | {'offer': number})}")
        for number, offer in enumerate(reason.offers)
    ]
