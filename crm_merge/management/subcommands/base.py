"""The base class for subcommands of `dedupe`."""

import re
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

from django.core.management.base import CommandError, OutputWrapper

from crm_merge.queries.runs import has_broker
from crm_merge.registry import ModelNotChosen, choose_schema, schemas
from crm_merge.schema.schema import Schema

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Subcommand:
    """Parses arguments, calls an action and prints the outcome.

    To fail with a message, raise CommandError or let an action's refusal propagate.
    """

    help = ""

    def __init__(self, options: Namespace, stdout: OutputWrapper) -> None:
        self.options = options
        self.stdout = stdout

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        pass

    def run(self) -> None:
        raise NotImplementedError

    @cached_property
    def schema(self) -> Schema:
        """The schema of the model that `--model` names, or else of the default model."""
        label = self.options.model
        with suppress(ModelNotChosen):
            return choose_schema(label)
        if not schemas():
            raise CommandError("No model is registered: call crm_merge.register() in ready().")
        cause = f"{label} is not registered" if label else "Several models are registered"
        labels = ", ".join(sorted(schema.label for schema in schemas()))
        raise CommandError(f"{cause}. Give --model one of: {labels}.")

    def warn_if_no_broker(self, advice: str) -> None:
        """After queueing, say if the broker is the in-memory one, which reaches no worker."""
        if not has_broker():
            self.say(
                "No broker is set (CELERY_BROKER_URL), so only a running demo will do this. "
                + advice
            )

    def say(self, text: str) -> None:
        """Print a line. Control characters from users' data are not passed to the terminal."""
        if self.options.verbosity:
            self.stdout.write(_CONTROL.sub("?", text))

    @contextmanager
    def progress(self, label: str, threaded: bool = True) -> Iterator[Callable[[int, int], None]]:
        """Show a bar on a terminal. Yields a function to call with (done, total).

        Without a thread it moves only when that is called, but the process can still fork.
        """
        if not (self.options.verbosity and sys.stderr.isatty()):
            yield lambda done, total: None
            return
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress

        with Progress(
            *Progress.get_default_columns(),
            MofNCompleteColumn(),
            console=Console(stderr=True),
            transient=True,
            auto_refresh=threaded,
            redirect_stdout=False,
        ) as bar:
            task = bar.add_task(label, total=None)
            yield lambda done, total: bar.update(
                task, completed=done, total=total, refresh=not threaded
            )


def counted(number: int, noun: str) -> str:
    """Format a count with its noun: `1 set`, `1,200 sets`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
