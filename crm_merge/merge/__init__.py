"""Merging. `planner` makes a `Plan`, and `execute` locks the rows and has `apply` write it."""
