"""The rules that merge contacts while no stored rule set is active."""

import re
from typing import Any

from crm_merge.contacts.models import Contact
from merge_rules.placeholders import is_placeholder

LATEST_FIRST = [{"by": "highest", "field": "updated_at"}]
EARLIEST_FIRST = [{"by": "lowest", "field": "created_at"}]
OWN_THEN_LATEST = [{"by": "surviving"}, *LATEST_FIRST]

DEFAULT_RULES: dict[str, Any] = {
    "survivor": [{"by": "highest", "field": "live_in_source"}, *EARLIEST_FIRST],
    "default": {"strategy": "fill_if_empty", "priority": LATEST_FIRST},
    "rules": [
        {
            "name": "Name",
            "fields": ["first_name", "middle_name", "last_name", "suffix"],
            "strategy": "always_replace",
            "priority": [{"by": "highest", "field": "name_fullness"}, *OWN_THEN_LATEST],
        },
        {
            "name": "Address",
            "fields": [
                *("street", "street2", "city", "state", "postal_code", "country"),
                *("latitude", "longitude"),
            ],
            "strategy": "always_replace",
            "priority": [
                {"by": "filled", "field": "street"},
                {"by": "filled", "field": "city"},
                {"by": "filled", "field": "postal_code"},
                {"by": "most_populated"},
                *OWN_THEN_LATEST,
            ],
        },
        {
            "name": "Email",
            "fields": ["email"],
            "strategy": "fill_if_empty",
            "priority": LATEST_FIRST,
            "spill_to": "other_email",
        },
        {
            "name": "Phone",
            "fields": ["phone"],
            "strategy": "fill_if_empty",
            "priority": LATEST_FIRST,
            "compare": "phone",
            "spill_to": "other_phone",
        },
        {
            "name": "Mobile",
            "fields": ["mobile"],
            "strategy": "fill_if_empty",
            "priority": LATEST_FIRST,
            "compare": "phone",
            "spill_to": "other_phone",
        },
        {
            "name": "Other phone",
            "fields": ["other_phone"],
            "strategy": "fill_if_empty",
            "priority": LATEST_FIRST,
            "compare": "phone",
        },
        {
            "name": "Tags",
            "fields": ["tags"],
            "strategy": "merge_all_values",
            "priority": EARLIEST_FIRST,
        },
        {
            "name": "Notes",
            "fields": ["notes"],
            "strategy": "merge_all_values",
            "priority": EARLIEST_FIRST,
            "delimiter": "\n\n",
            "split": False,
        },
        {"name": "Opt-outs", "fields": ["email_opt_out", "do_not_call"], "strategy": "any_true"},
        {"name": "Active", "fields": ["is_active"], "strategy": "any_true"},
        {"name": "Scores", "fields": ["behavior_score", "demographic_score"], "strategy": "max"},
        {"name": "First seen", "fields": ["created_at"], "strategy": "min"},
        {
            "name": "Origin",
            "fields": ["external_id", "source"],
            "strategy": "do_not_merge",
            "compare": "exact",
        },
    ],
}


def name_fullness(contact: Contact) -> int:
    """Rank names: first and last name count most, and a whole name more than an initial.

    Of two that are otherwise equal, "Cleo Marsh" comes before "CLEO MARSH".
    """
    main = _fullness(contact.first_name) + _fullness(contact.last_name)
    lesser = _fullness(contact.middle_name) + bool(contact.suffix)
    name = contact.first_name + contact.last_name
    return 10 * main + 2 * lesser + (not (name.isupper() or name.islower()))


def _fullness(name: str) -> int:
    words = re.findall(r"\w+", name)
    if not words or is_placeholder(name, "full_name"):
        return 0
    # In a script without capitals, such as Chinese, one character can be a whole name.
    only_initials = all(len(word) == 1 and word.lower() != word.upper() for word in words)
    return 1 if only_initials else 3
