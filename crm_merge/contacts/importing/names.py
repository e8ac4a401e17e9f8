"""Moved to merge_rules.names."""

from merge_rules.names import SALUTATION, split_name

__all__ = ["SALUTATION", "split_name"]
