"""Read-only queries for the pages and the API. Start from `access.visible_*` for a user."""
