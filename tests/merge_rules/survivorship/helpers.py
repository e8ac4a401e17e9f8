"""Short ways to write a merge. Records get the ids 1, 2, 3... unless they bring their own."""

from merge_rules import RuleSet


def merge(document, *records, **options):
    numbered = [{"id": id_, **record} for id_, record in enumerate(records, 1)]
    return RuleSet.from_dict(document).merge(numbered, **options)


def rule(strategy, fields="a", **options):
    """A document of one rule. Fields have one-letter names: "ab" is two of them."""
    return {"rules": [{"fields": list(fields), "strategy": strategy, **options}]}


def column(*values):
    """Records that have only the field "a"."""
    return [{"a": value} for value in values]


def problems(result):
    return [(problem.code, problem.field) for problem in result.problems]
