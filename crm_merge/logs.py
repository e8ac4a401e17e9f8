"""Log lines have our own ids and counts, and nothing from a record: not even its key."""

import logging

from django.db import transaction


def log_done(logger: logging.Logger, sentence: str, *values: object) -> None:
    """Say what was done, once it can no longer be rolled back."""
    transaction.on_commit(lambda: logger.info(sentence, *values))


def who(user_id: object) -> str:
    return "the system" if user_id is None else f"user {user_id}"
