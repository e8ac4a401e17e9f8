from argparse import SUPPRESS, Namespace
from typing import Any

from django.core.management.base import BaseCommand, CommandParser
from django.utils.module_loading import import_string

from crm_merge.management.failures import failures_as_sentences
from crm_merge.management.subcommands import SUBCOMMANDS
from crm_merge.sweep.timer import sweep_after_command

MODEL_HELP = "the model, as app.Model; needed only when several are registered"


class Command(BaseCommand):
    help = "Find, merge and un-merge duplicate records."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--model", help=MODEL_HELP)
        subparsers = parser.add_subparsers(dest="subcommand", required=True)
        for name, class_path in SUBCOMMANDS.items():
            subcommand = import_string(class_path)
            own = subparsers.add_parser(name, help=subcommand.help, description=subcommand.help)
            subcommand.add_arguments(own)
            # These work on either side of the subcommand's name.
            own.add_argument("--model", default=SUPPRESS, help=MODEL_HELP)
            own.add_argument("-v", "--verbosity", default=SUPPRESS, type=int, help=SUPPRESS)
            own.add_argument("--settings", default=SUPPRESS, help=SUPPRESS)
            own.add_argument("--traceback", default=SUPPRESS, action="store_true", help=SUPPRESS)

    def run_from_argv(self, argv: list[str]) -> None:
        super().run_from_argv(argv)
        sweep_after_command()

    def execute(self, *args: Any, **options: Any) -> str | None:
        with failures_as_sentences():
            return super().execute(*args, **options)

    def handle(self, *args: Any, **options: Any) -> None:
        subcommand = import_string(SUBCOMMANDS[options["subcommand"]])
        subcommand(Namespace(**options), self.stdout).run()
