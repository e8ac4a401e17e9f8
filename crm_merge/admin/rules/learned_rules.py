"""Showing the rules that reviewers' choices suggest, and putting one in force."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from django.contrib import messages
from django.contrib.admin.models import ADDITION, CHANGE, LogEntry
from django.core import signing
from django.core.exceptions import BadRequest
from django.http import HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext as _

from crm_merge.actions import rules as actions
from crm_merge.admin.rules import base
from crm_merge.admin.rules.field_choices import FieldChoices
from crm_merge.admin.rules.impact import Impact, ImpactTotals
from crm_merge.errors import Refused
from crm_merge.models import RuleSet
from crm_merge.rules.documents import choose_rules, parse_rules
from crm_merge.rules.learning.offers import Offer, offers_for, with_part
from crm_merge.schema.schema import Schema
from merge_rules import InvalidRules


@dataclass(frozen=True, slots=True, kw_only=True)
class ShownOffer:
    offer: Offer
    #: What the reviewers did, and the rule that would do it for them.
    finding: str
    sentence: str
    tally: ImpactTotals
    #: The offer and the rules that it changes, signed, because a page may not supply any rule.
    token: str
    editor_url: str


def shown_offers(page: base.AdminPage, field_choices: FieldChoices) -> list[ShownOffer]:
    schema, user = field_choices.schema, page.request.user
    version, shown = choose_rules(schema), []
    for offer in offers_for(schema, version, user):
        signed = {"part": actions.as_json(offer.part), "rules": [version.pk, version.digest]}
        token = signing.dumps(signed, salt=_salt(schema), compress=True)
        finding, sentence = _wording(offer, field_choices)
        shown.append(
            ShownOffer(
                offer=offer,
                finding=finding,
                sentence=sentence,
                tally=Impact(schema, offer.document, user).tally({}, advance=True),
                token=token,
                editor_url=page.editor_url(schema, version.rule_set, learned=token),
            )
        )
    return shown


def _wording(offer: Offer, field_choices: FieldChoices) -> tuple[str, str]:
    engine = parse_rules(field_choices.layout, offer.document)
    details: dict[str, Any] = {"agreed": offer.agreed, "merges": offer.merges}
    details["fields"] = ", ".join(map(field_choices.label, offer.fields))
    if offer.fields:
        rule = engine.rule_for(offer.fields[0])
        sentence, details["best"] = rule.describe(), engine.describe_criteria(rule.priority)
        finding = _("In %(agreed)s of %(merges)s merges this rule gives the %(fields)s they chose.")
        if rule.strategy == "always_replace":
            finding = _(
                "In %(agreed)s of %(merges)s merges they took the %(fields)s of the record with "
                "%(best)s."
            )
    else:
        learned = engine.survivor[: len(offer.part["priority"])]
        sentence, details["best"] = engine.describe_survivor(), engine.describe_criteria(learned)
        finding = _("In %(agreed)s of %(merges)s merges they kept the record with %(best)s.")
    return finding % details, sentence


def with_learned_rule(schema: Schema, document: Mapping[str, Any], token: str) -> dict[str, Any]:
    """Return a document with an offered change made, for the editor to open."""
    return with_part(schema.layout(), document, _unsigned(schema, token)["part"])


def accept(page: base.AdminPage, schema: Schema) -> HttpResponse:
    """Save the rules in force with the posted offer as their next version."""
    request, version = page.request, choose_rules(schema)
    signed = _unsigned(schema, request.POST.get("offer", ""))
    back = redirect(page.url("ruleset_shortfalls", model=schema.label))
    if signed["rules"] != [version.pk, version.digest]:
        sentence = _("The rules have changed since this was offered, so nothing was saved.")
        messages.warning(request, sentence)
        return back
    name = base.usual_name(schema)
    rule_set = version.rule_set or RuleSet(content_type=schema.content_type)
    flag, held = CHANGE if rule_set.pk else ADDITION, base.held_count(schema, request.user)
    try:
        actions.edit_rules(
            rule_set,
            with_part(schema.layout(), version.document, signed["part"]),
            name=rule_set.name or actions.free_name(schema, name),
            active=True,
            based_on=version.number or None,
            seen=actions.SeenState(
                name=rule_set.name, active_set=rule_set.pk, active_version=version.pk
            ),
            note=_("Accepted a rule that reviewers’ choices suggested"),
            confirmation="",
            user=request.user,
        )
    except (InvalidRules, Refused) as error:
        messages.error(request, str(error))
        return back
    message = _("The rule is in force, in “%(rules)s”.") % {"rules": rule_set.latest_version()}
    LogEntry.objects.log_actions(request.user.pk, [rule_set], flag, message)  # type: ignore[arg-type]
    messages.success(request, message)
    page.report_on_queue(schema, held)
    return back


def _salt(schema: Schema) -> str:
    return f"crm_merge.learned_rule:{schema.label}"


def _unsigned(schema: Schema, token: str) -> dict[str, Any]:
    try:
        signed: dict[str, Any] = signing.loads(token, salt=_salt(schema))
    except signing.BadSignature as error:
        raise BadRequest("No such rule is on offer. Open the report again.") from error
    return signed
