"""Working out what a merge would do. Nothing here writes."""
