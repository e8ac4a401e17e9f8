"""Bulk merges: choosing a run's sets, merging them in batches, dry runs, and undoing a run."""
