"""`dedupe erase`."""

from argparse import ArgumentParser

from django.core.management.base import CommandError

from crm_merge import actions
from crm_merge.management.subcommands.base import Subcommand, counted


class EraseCommand(Subcommand):
    help = "Erase a person from the journal. Their merges can then no longer be undone."

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        parser.add_argument("key", help="the primary key that the person has, or once had")

    def run(self) -> None:
        model, key = self.schema.model, self.options.key
        if actions.resolve_record(model, key) is None:
            raise CommandError(f"No {model._meta.verbose_name} has or had the key {key}.")
        self.say(f"Erased the data of {counted(actions.erase(model, key), 'merge')}.")
