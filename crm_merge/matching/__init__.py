"""Matching applied to a registered model: its rules, its rows, its stored keys and its sets."""

from crm_merge.matching.explanations import Link, Reason, explain
from crm_merge.matching.set_reasons import describe

__all__ = ["Link", "Reason", "describe", "explain"]
