"""Merge rules for a registered model: which document applies, and the built-in rules under it."""
