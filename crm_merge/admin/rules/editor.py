"""The rule editor. Every button posts the draft and gets it back; only saving stores it."""

from dataclasses import asdict
from typing import Any

from django.contrib import messages
from django.contrib.admin import AdminSite
from django.contrib.admin.models import ADDITION, CHANGE, LogEntry
from django.core import signing
from django.core.exceptions import BadRequest
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.utils.translation import gettext as _

from crm_merge import access, links
from crm_merge.actions import rules as actions
from crm_merge.admin.rules import base, learned_rules, offered_rules, presets
from crm_merge.admin.rules.before_and_after import BeforeAndAfter
from crm_merge.admin.rules.buttons import ButtonActions
from crm_merge.admin.rules.cards import Cards
from crm_merge.admin.rules.differences import differences
from crm_merge.admin.rules.draft import RuleDraft, view_of
from crm_merge.admin.rules.expanded_part import ExpandedPart
from crm_merge.admin.rules.field_choices import FieldChoices
from crm_merge.admin.rules.forms import HeadForm
from crm_merge.admin.rules.impact import FIELDS_WITH_EXAMPLES, Impact
from crm_merge.admin.rules.samples import Samples
from crm_merge.errors import MergeRefused, Refused
from crm_merge.models import RuleSet, RuleVersion
from crm_merge.rules.documents import choose_rules
from crm_merge.rules.overruled import confirmation_for
from crm_merge.views.base import as_id
from crm_merge.views.formatting import plural
from merge_rules import InvalidRules


class RuleEditor(base.AdminPage):
    def __init__(self, site: AdminSite, request: HttpRequest, stored: RuleSet | None) -> None:
        super().__init__(site, request)
        self.stored = stored
        self.field_choices = FieldChoices(stored.schema if stored else self.schema())
        self.model = self.field_choices.schema
        self.samples = Samples(self.field_choices, request.user)
        # A draft holds example values from records, so it is valid only for the user who made it.
        self.salt = f"crm_merge.draft:{self.model.label}:{stored and stored.pk}:{request.user.pk}"
        self.refusal: dict[str, Any] = {}
        self.rule_set = stored or RuleSet(content_type=self.model.content_type)
        self.confirmation = request.POST.get("overrule", "")

    def respond(self) -> HttpResponse:
        request = self.request
        draft = self._posted_draft() if request.method == "POST" else self._first_draft()
        commands = ButtonActions(draft, self.field_choices, self.samples)
        commands.preselect_countries()
        command = request.POST.get("do", "")
        offered = request.method != "POST" and "offer" in request.GET and self._add_offer(draft)
        if offered or (request.method != "POST" and "learned" in request.GET):
            command = "view:impact"
        if command != "save":
            commands.run(command)
        elif response := self._save(draft):
            return response
        if request.method != "POST" and draft.open:
            commands.focus = f"{draft.open}-toggle"
        context = self._context(draft, command)
        context |= {"said": commands.status, "focus": "refusal" if self.refusal else commands.focus}
        context["toast"] = commands.shows_status or draft.undo
        if request.headers.get("X-Rule-Editor"):
            return TemplateResponse(request, f"{base.TEMPLATES}/editor/form.html", context)
        title = self.stored.name if self.stored else _("New rule set")
        offered_card = context["cards"].rules[-1] if offered else None
        return self.render("editor", title, offered=offered_card, **context)

    def _add_offer(self, draft: RuleDraft) -> bool:
        """Add the rule that a run's page offered, unless another rule already has its field."""
        rule = offered_rules.offered_rule(self.field_choices.layout, self.request.GET)
        if (index := draft.rule_index().get(self.request.GET["field"])) is not None:
            draft.open = f"rule-{index}"
            return False
        draft.rules.extend(RuleDraft.of({"rules": [rule]}, name="", active=False).rules)
        return True

    def _first_draft(self) -> RuleDraft:
        query, stored, schema = self.request.GET, self.stored, self.model
        latest = stored.latest_version() if stored else None
        name = base.usual_name(schema)
        if "version" in query:
            version = base.find(RuleVersion, query["version"], content_type=schema.content_type)
            document = version.document
        elif latest:
            document = latest.document
        elif query.get("start") == presets.IN_FORCE:
            document = choose_rules(schema).document
        elif preset := {p.key: p for p in presets.presets(schema)}.get(query.get("start", "")):
            document, name = preset.document, preset.name
        else:
            raise Http404("There is no such preset.")
        if "learned" in query:
            document = learned_rules.with_learned_rule(schema, document, query["learned"])
        draft = RuleDraft.of(
            document,
            name=stored.name if stored else actions.free_name(schema, name),
            active=stored.is_active if stored else not base.active_rule_set(schema),
            based_on=latest.number if latest else None,
            seen=asdict(actions.SeenState.of(self.rule_set)),
        )
        draft.open = query["open"] if draft.part(query.get("open", "")) else ""
        draft.view = view_of(draft.open)
        return draft

    def _posted_draft(self) -> RuleDraft:
        data = self.request.POST
        try:
            draft = RuleDraft.unpack(data.get("draft", ""), self.salt)
        except signing.BadSignature as error:
            raise BadRequest("This draft is from another page or user. Open it again.") from error
        if part := draft.shown_part:
            ExpandedPart(part, draft, self.field_choices, data).apply()
        HeadForm(draft, self.field_choices, data).apply()
        return draft

    def _save(self, draft: RuleDraft) -> HttpResponse | None:
        if with_errors := Cards(draft, self.field_choices).with_errors:
            draft.view, self.refusal = view_of(with_errors[0].key), {"cards": with_errors}
            return None
        rule_set, held = self.rule_set, base.held_count(self.model, self.request.user)
        try:
            version = actions.edit_rules(
                rule_set,
                draft.document(),
                name=draft.name,
                active=draft.active,
                based_on=draft.based_on,
                seen=actions.SeenState(**draft.seen) if draft.seen else None,
                note=draft.note,
                confirmation=self.confirmation,
                user=self.request.user,
            )
        except (InvalidRules, Refused) as error:
            code = error.code if isinstance(error, Refused) else ""
            self.refusal = {"message": str(error), "unconfirmed": code == "overrules_built_in"}
            if code == "edited_meanwhile":
                self._show_conflict(draft, rule_set)
            elif code == "changed_meanwhile":
                self._show_rules_in_force(draft)
            return None
        message, flag = _saved_message(rule_set, version), CHANGE if self.stored else ADDITION
        # Versions do not record a renaming or a switch, so the admin's log does.
        LogEntry.objects.log_actions(self.request.user.pk, [rule_set], flag, message)  # type: ignore[arg-type]
        messages.success(self.request, message)
        self.report_on_queue(self.model, held)
        return redirect(self._run_url() or self.url("ruleset_change", rule_set.pk))

    def _run_url(self) -> str:
        """Return the URL of the run that offered a rule, where its sets can be retried."""
        run = offered_rules.offering_run(self)
        may_see = access.allowed(self.request.user, *access.SEE_RUNS)
        return links.optional("crm_merge:run", run.pk) if run and may_see else ""

    def _show_conflict(self, draft: RuleDraft, rule_set: RuleSet) -> None:
        """Show the other user's changes, and let a second save replace them."""
        old, new = rule_set.versions.get(number=draft.based_on or 0), rule_set.latest_version()
        self.refusal["theirs"] = differences(self._cards(old), self._cards(new))
        draft.based_on = new.number

    def _show_rules_in_force(self, draft: RuleDraft) -> None:
        """Show what saving would change in the rules now in force, and let a second save do it."""
        now, theirs = actions.SeenState.of(self.rule_set), choose_rules(self.model)
        self.refusal["replaced"] = []
        if draft.active and now.active_set not in (None, self.rule_set.pk):
            ours = Cards(draft, self.field_choices)
            self.refusal["replaced"] = differences(self._cards(theirs), ours)
        draft.seen = asdict(now)

    def _cards(self, version: RuleVersion) -> Cards:
        return Cards.of(version, self.field_choices)

    def _context(self, draft: RuleDraft, command: str) -> dict[str, Any]:
        cards, stored = Cards(draft, self.field_choices), self.stored
        latest = stored.latest_version() if stored else None
        changes = differences(self._cards(latest or choose_rules(self.model)), cards)
        renamed = stored and (stored.name, stored.is_active) != (draft.name, draft.active)
        context: dict[str, Any] = {}
        if draft.view == "impact":
            context = self._impact(draft, cards, command)
        elif draft.view == "fields":
            context["fields"] = cards.field_page()
        elif part := draft.shown_part:
            context["opened"] = ExpandedPart(part, draft, self.field_choices)
            if draft.view == "transforms":
                context["examples"] = BeforeAndAfter(cards, self.samples).examples()
        active = base.active_rule_set(self.model)
        context |= self._confirmation_context(draft, cards)
        return context | {
            "draft": draft,
            "packed": draft.pack(self.salt),
            "head": HeadForm(draft, self.field_choices, None),
            "cards": cards,
            "catalogue": self.field_choices,
            "changes": changes,
            "unsaved": bool(changes or renamed),
            "refusal": self.refusal,
            "rule_set": stored,
            "latest": latest,
            "rival": active if active != stored else None,
            "records": plural(self.model),
            "shortfalls_url": self.url("ruleset_shortfalls", model=self.model.label),
        }

    def _confirmation_context(self, draft: RuleDraft, cards: Cards) -> dict[str, Any]:
        """Return the risks to confirm before saving. A tick counts only for the same risks."""
        if cards.with_errors or not any(found.risk for found in cards.overruled):
            return {}
        try:
            risks = actions.risks_to_confirm(self.rule_set, draft.document(), active=draft.active)
        except InvalidRules:
            return {}
        wanted = confirmation_for(risks)
        return {"risks": risks, "confirmation": wanted, "confirmed": wanted == self.confirmation}

    def _impact(self, draft: RuleDraft, cards: Cards, command: str) -> dict[str, Any]:
        if cards.with_errors:
            return {"blocked": cards.with_errors}
        try:
            document = actions.checked(self.model, draft.document())
        except InvalidRules as error:
            return {"blocked_because": str(error)}
        impact = Impact(self.model, document, self.request.user)
        # Opening the impact view starts a new count, because sets come and go.
        so_far = {} if command == "view:impact" else draft.tally
        tally = impact.tally(so_far, advance=command == "continue")
        draft.tally = asdict(tally)
        ranked = tally.ranked_fields()
        context = {
            "tally": tally,
            "changed_fields": ranked[:FIELDS_WITH_EXAMPLES],
            "more_fields": max(len(ranked) - FIELDS_WITH_EXAMPLES, 0),
            "going_on": not tally.finished and command in ("view:impact", "continue"),
        }
        return context | (_trial(impact, draft.trial) if command.startswith("try") else {})


def _trial(impact: Impact, typed: str) -> dict[str, Any]:
    sets = impact.sets.filter(pk=as_id(typed.lstrip("#")) or 0) if typed else impact.sets
    if (duplicate_set := sets.first()) is None:
        return {"trial_refusal": _("No set with that number is waiting. Check the number.")}
    try:
        return {"trial": impact.trial(duplicate_set)}
    except MergeRefused as refusal:
        return {"trial_refusal": str(refusal)}


def _saved_message(rule_set: RuleSet, version: RuleVersion | None) -> str:
    message = _("The rules are the same, so there is no new version.")
    if version:
        message = _("Saved as version %(number)s.") % {"number": version.number}
    use = (
        _("Merges use these rules.") if rule_set.is_active else _("Merges do not use these rules.")
    )
    return f"{message} {use}"
