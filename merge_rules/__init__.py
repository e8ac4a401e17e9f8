"""Decide how duplicate records merge: plain records in, decisions out."""

from merge_rules.survivorship import (
    Decision,
    InvalidRules,
    Outcome,
    Problem,
    Result,
    RuleSet,
    alike,
    is_empty,
)

__all__ = [
    "Decision",
    "InvalidRules",
    "Outcome",
    "Problem",
    "Result",
    "RuleSet",
    "alike",
    "is_empty",
]
