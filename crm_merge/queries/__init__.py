"""The reads that the fronts share. Start from `access.visible_*` to get what a user may see."""

from crm_merge.queries.plans import (
    instances,
    merge_details,
    related_rows,
    returning_rows,
    undo_preview,
)

__all__ = ["instances", "merge_details", "related_rows", "returning_rows", "undo_preview"]
