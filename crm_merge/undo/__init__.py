"""Undoing merges. `planner` makes an `UndoPlan`, and `execute` has `apply` carry it out."""
