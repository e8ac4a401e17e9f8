"""Invented records, and short ways to ask about them."""

import random

from merge_rules.matching import MatchRules, explain_pair, find_duplicates, propose

FIELDS = """first_name middle_name last_name suffix email other_email phone mobile company title
street street2 city state postal_code"""
RULES = propose({**dict.fromkeys(FIELDS.split(), "text"), "birthdate": "date"})
HOME = {"street": "14 Quince Lane", "city": "Dunmore", "phone": "202-555-0143"}


def person(name="", **values):
    first, _, last = name.partition(" ")
    return {"first_name": first, "last_name": last, **values}


def confidence(one, two, rules=RULES):
    return explain_pair(rules, one, two).confidence


def grades(one, two, rules=RULES):
    return {item.kind: item.grade for item in explain_pair(rules, one, two).evidence}


def sets(records, rules=RULES):
    return sorted(found.members for found in find_duplicates(rules, records))


def rules_with(exact=(), thresholds=None, **options):
    """The usual rules, with options for some fields: rules_with(email={"weight": 0})."""
    fields = {entry["field"]: entry for entry in RULES.to_dict()["fields"]}
    for name, more in options.items():
        fields[name] = {"field": name, **fields.get(name, {}), **more}
    document = {"fields": list(fields.values()), "exact": list(exact)}
    return MatchRules.from_dict({**document, "thresholds": thresholds or {}})


def strangers(count, seed=0, **shared):
    rng = random.Random(seed)

    def word():
        return "".join(rng.choice("bdfgklmnprstvz") + rng.choice("aeiou") for _ in range(4))

    return [
        {**person(f"{word()} {word()}", email=f"{word()}@{word()}.example"), **shared}
        for _ in range(count)
    ]
