"""How long `RuleSet.merge` takes on synthetic records: very wide ones, and everyday contacts.

uv run python -m tests.benchmarks.survivorship
"""

import random
import sys
import time
from datetime import UTC, datetime, timedelta

from merge_rules import RuleSet

LIMIT_MS = 20
LIMIT_RATIO = 15
START = datetime(2024, 1, 1, tzinfo=UTC)
LATEST = [{"by": "highest", "field": "updated_at"}]

CONTACT_RULES = {
    "survivor": [{"by": "lowest", "field": "created_at"}],
    "default": {"strategy": "fill_if_empty", "priority": LATEST},
    "rules": [
        {
            "fields": ["first", "last"],
            "strategy": "always_replace",
            "priority": [{"by": "longest"}],
        },
        {
            "fields": ["street", "city", "country"],
            "strategy": "always_replace",
            "priority": [{"by": "most_populated"}, *LATEST],
        },
        {"fields": ["email"], "strategy": "fill_if_empty", "spill_to": "email2"},
        {"fields": ["phone"], "strategy": "fill_if_empty", "spill_to": "cell", "compare": "phone"},
        {"fields": ["title"], "strategy": "always_replace", "priority": LATEST},
        {"fields": ["tags"], "strategy": "merge_all_values"},
        {"fields": ["notes"], "strategy": "merge_all_values", "split": False, "delimiter": "\n\n"},
        {"fields": ["opt_out"], "strategy": "any_true"},
        {"fields": ["score"], "strategy": "max"},
        {"fields": ["visits"], "strategy": "sum"},
        {"fields": ["source"], "strategy": "do_not_merge"},
        {"fields": ["updated_at"], "strategy": "max"},
    ],
}
TEXT_FIELDS = (
    *("first", "last", "street", "city", "country", "email", "email2", "cell"),
    *("title", "company", "tags", "notes", "source", "owner"),
)


def text(rng, variants):
    return "" if rng.random() < 0.3 else f"Value {rng.randrange(variants)}"


def wide_records(rng, width):
    """Ten records. A tenth of the fields are numbers; three in ten of the rest are empty."""
    return [
        {"id": id_, "updated_at": START + timedelta(days=rng.randrange(999))}
        | {f"f{n}": text(rng, 5) if n % 10 else rng.randrange(99) for n in range(width - 1)}
        for id_ in range(10)
    ]


def wide_rules(width):
    """Of every hundred fields, ten are summed, five are joined and five form a group."""
    rules = []
    for start in range(0, width, 100):
        names = [f"f{n}" for n in range(start, start + 100)]
        rules += [
            {"fields": names[::10], "strategy": "sum"},
            {"fields": names[1:6], "strategy": "merge_all_values"},
            {"fields": names[11:16], "strategy": "always_replace", "priority": LATEST},
        ]
    return {"default": {"strategy": "fill_if_empty", "priority": LATEST}, "rules": rules}


def contact(rng, id_):
    return {field: text(rng, 2) for field in TEXT_FIELDS} | {
        "id": id_,
        "phone": rng.choice(["", "512-555-0100", "(512) 555-0100", "+15125550100", "512-555-0199"]),
        "opt_out": rng.random() < 0.2,
        "score": rng.randrange(99),
        "visits": rng.randrange(9),
        "created_at": START + timedelta(days=rng.randrange(99)),
        "updated_at": START + timedelta(days=rng.randrange(99, 999)),
    }


def seconds_per_set(document, sets, *, explain=False):
    """The best of 21 runs, in processor time."""
    rule_set = RuleSet.from_dict(document)
    runs = []
    for _ in range(21):
        start = time.process_time()
        for records in sets:
            result = rule_set.merge(records)
            if explain:
                dict(result.decisions)
        runs.append(time.process_time() - start)
    return min(runs) / len(sets)


def main():
    rng = random.Random(1)
    narrow, wide = [wide_records(rng, 1_000)], [wide_records(rng, 10_000)]
    small = seconds_per_set(wide_rules(1_000), narrow * 5) * 1e3
    explained = seconds_per_set(wide_rules(1_000), narrow * 5, explain=True) * 1e3
    ratio = seconds_per_set(wide_rules(10_000), wide) * 1e3 / small
    print(f"10 records of 1,000 fields: {small:.1f} ms (target: under {LIMIT_MS})")
    print(f"  with every decision read: {explained:.1f} ms")
    print(f"10 records of 10,000 fields: {ratio:.1f} times as long (target: at most {LIMIT_RATIO})")
    sets = [[contact(rng, id_) for id_ in range(rng.choice((2, 3)))] for _ in range(1_000)]
    for name, document in (("no rules", {}), ("12 rules", CONTACT_RULES)):
        print(
            f"2 or 3 contacts of 20 fields, {name}: {seconds_per_set(document, sets) * 1e6:.0f} µs"
        )
    return 0 if small < LIMIT_MS and ratio <= LIMIT_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())
