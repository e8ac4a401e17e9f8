"""Read-only queries for the pages and the API. Start from `access.visible_*` for a user."""

from crm_merge.queries.plans import (
    instances,
    merge_details,
    related_rows,
    returning_rows,
    undo_preview,
)

__all__ = ["instances", "merge_details", "related_rows", "returning_rows", "undo_preview"]
