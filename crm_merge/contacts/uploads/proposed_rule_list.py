"""The list of merge rules that imports have proposed, for the Import page."""

from collections.abc import Collection
from typing import Any

from django.db import transaction

from crm_merge import access
from crm_merge.contacts.importing import proposed_rules
from crm_merge.contacts.models import CustomField, ImportedFile
from merge_rules import InvalidRules

_AT_ONCE = 100


def listing(user: access.User) -> dict[str, Any]:
    """Return the list's template context. Each rule is identified by its first field."""
    try:
        waiting = proposed_rules.waiting()
    except InvalidRules:  # The rule editor says what to mend. Until then nothing can be added.
        return {}
    if not (waiting and access.allowed(user, "configure")):
        return {"count": len(waiting)}
    shown = waiting[:_AT_ONCE]
    labels = dict(CustomField.objects.values_list("name", "label"))
    rules = [
        {
            "key": rule["fields"][0],
            "name": name,
            "sentence": sentence,
            "fields": [labels.get(field, field) for field in rule["fields"]],
        }
        for rule, (name, sentence) in zip(shown, proposed_rules.in_words(shown), strict=True)
    ]
    return {"count": len(waiting), "rules": rules, "later": len(waiting) - len(shown)}


@transaction.atomic
def accept_or_decline(
    shown: Collection[str], accepted: Collection[str], *, user: access.User
) -> int:
    """Add the accepted rules, and return how many. Proposals that were not shown are kept."""
    access.require(user, "configure")
    unseen = [rule for rule in proposed_rules.waiting() if rule["fields"][0] not in shown]
    added = proposed_rules.accept_or_decline([key for key in accepted if key in shown], user=user)
    if unseen:
        latest = ImportedFile.objects.latest("pk")
        ImportedFile.objects.filter(pk=latest.pk).update(proposed_rules=unseen)
    return added
