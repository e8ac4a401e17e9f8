"""A log formatter that omits the text of exceptions, which may quote a contact."""

import logging
import traceback
from copy import copy


class Formatter(logging.Formatter):
    """Logs an exception's type and traceback only, whether Django, Celery or we log it."""

    def format(self, record: logging.LogRecord) -> str:
        error = record.exc_info[1] if record.exc_info else None
        if error is None:
            return super().format(record)
        message = record.getMessage()
        # Django's refusals of a request say which setting to change, and quote no record.
        if not record.name.startswith("django.security."):
            for text in filter(None, (repr(error), str(error))):
                message = message.replace(text, f"<{type(error).__name__}>")
        record = copy(record)
        record.msg, record.args = message, None
        record.exc_info, record.exc_text = None, _trace(error)
        return super().format(record)


def _trace(error: BaseException) -> str:
    chain = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
        chain.append(cause)
    return "\nCaused by ".join(
        f"{type(link).__name__}:\n{''.join(traceback.format_tb(link.__traceback__))}".rstrip()
        for link in chain
    )
