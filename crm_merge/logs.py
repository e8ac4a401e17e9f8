"""Logging helpers. Log lines hold our own ids and counts, never record data or record keys."""

import logging

from django.db import transaction


def log_done(logger: logging.Logger, sentence: str, *values: object) -> None:
    """Log a message when the current transaction commits."""
    transaction.on_commit(lambda: logger.info(sentence, *values))


def who(user_id: object) -> str:
    return "the system" if user_id is None else f"user {user_id}"
