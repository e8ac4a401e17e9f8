"""Keeping Python's garbage collector from going through the same objects again and again."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

#: A batch makes about this many objects, and frees them without the collector's help.
THRESHOLD = 50_000


@contextmanager
def collecting_rarely() -> Iterator[None]:
    """Raise the collector's threshold meanwhile, unless it is off or high enough already.

    The threshold belongs to the process, so only the thread that has raised it puts it back.
    """
    usual = gc.get_threshold()[0]
    if raises := 0 < usual < THRESHOLD:
        gc.set_threshold(THRESHOLD)
    try:
        yield
    finally:
        if raises:
            gc.set_threshold(usual)


@contextmanager
def loading_for_good() -> Iterator[None]:
    """Load what lasts as long as the process, and have the collector ignore it from then on."""
    gc.disable()
    try:
        yield
        gc.freeze()
    finally:
        gc.enable()
