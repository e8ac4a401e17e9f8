"""Invented records, and short ways to ask about them."""

import random

from merge_rules.matching import (
    MatchRules,
    RecordTable,
    Statistics,
    candidate_pairs,
    divide,
    explain_pair,
    find_duplicates,
    learn,
    propose,
    stored_keys,
)

FIELDS = """first_name middle_name last_name suffix email other_email phone mobile company title
street street2 city state postal_code"""
RULES = propose({**dict.fromkeys(FIELDS.split(), "text"), "birthdate": "date"})
#: The same, for a table that has more to tell people apart.
MORE_RULES = propose(
    dict.fromkeys([*RULES.field_names, "salutation", "gender", "maiden_name", "country"], "text")
    | {"birthdate": "date"}
)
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


def table_of(records, scopes=None, rules=RULES):
    scopes = scopes or [None] * len(records)
    rows = [(s, *map(r.get, rules.field_names)) for s, r in zip(scopes, records, strict=True)]
    return RecordTable(rules, rows)


def learnt_from(records, rules=RULES):
    table = table_of(records, rules=rules)
    return learn(table, *candidate_pairs(table))


class Judge:
    """Judges many pairs at once: with the starting weights, and with those of a scanned table."""

    def __init__(self, rules, others):
        self.rules = rules
        self.statistics = {"alone": Statistics(), "among others": learnt_from(others, rules)}

    def outside(self, pairs, *confidences):
        """The pairs that get none of these confidences."""
        table = table_of([record for pair in pairs for record in pair], rules=self.rules)
        groups = [(at, at + 1) for at in range(0, len(table), 2)]
        keys = [set(row) - {0} for row in stored_keys(table).tolist()]
        wrong = []
        for setting, statistics in self.statistics.items():
            for pair, (a, b), found in zip(
                pairs, groups, divide(table, statistics, groups), strict=True
            ):
                result = found[0].confidence if found and keys[a] & keys[b] else None
                if result not in confidences:
                    wrong.append(f"{setting}, {result}: {pair}")
        return wrong
