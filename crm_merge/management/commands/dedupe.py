from argparse import SUPPRESS, Namespace
from typing import Any

from django.core.management.base import BaseCommand, CommandParser
from django.utils.module_loading import import_string

from crm_merge import hooks
from crm_merge.management.failures import as_command_errors
from crm_merge.sweep.timer import sweep_after_command

MODEL_HELP = "the model, as app.Model; by default contacts.Contact, or the only registered one"

#: The dotted path of each built-in `Subcommand` class. They are imported only when `dedupe` runs.
SUBCOMMANDS = {
    "import": "crm_merge.management.subcommands.import_file.ImportCommand",
    "check": "crm_merge.management.subcommands.check.CheckCommand",
    "decide": "crm_merge.management.subcommands.decide.DecideCommand",
    "merge": "crm_merge.management.subcommands.merge.MergeCommand",
    "convert": "crm_merge.management.subcommands.convert.ConvertCommand",
    "link": "crm_merge.management.subcommands.convert.LinkCommand",
    "clean-up": "crm_merge.management.subcommands.clean_up.CleanUpCommand",
    "undo": "crm_merge.management.subcommands.undo.UndoCommand",
    "erase": "crm_merge.management.subcommands.erase.EraseCommand",
    "export": "crm_merge.management.subcommands.export.ExportCommand",
    "scan": "crm_merge.management.subcommands.scan.ScanCommand",
    "inspect": "crm_merge.management.subcommands.inspect.InspectCommand",
    "report": "crm_merge.management.subcommands.report.ReportCommand",
    "rules": "crm_merge.management.subcommands.rules.RulesCommand",
}


class Command(BaseCommand):
    help = "Find, merge and un-merge duplicate records."

    #: The subcommand that the command line starts with. The others then need not be imported.
    _chosen: str | None = None

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--model", help=MODEL_HELP)
        subparsers = parser.add_subparsers(dest="subcommand", required=True)
        for name, class_path in _subcommands().items():
            if self._chosen not in (None, name):
                subparsers.add_parser(name)
                continue
            subcommand = import_string(class_path)
            own = subparsers.add_parser(name, help=subcommand.help, description=subcommand.help)
            subcommand.add_arguments(own)
            # These work on either side of the subcommand's name.
            own.add_argument("--model", default=SUPPRESS, help=MODEL_HELP)
            own.add_argument("-v", "--verbosity", default=SUPPRESS, type=int, help=SUPPRESS)
            own.add_argument("--settings", default=SUPPRESS, help=SUPPRESS)
            own.add_argument("--traceback", default=SUPPRESS, action="store_true", help=SUPPRESS)

    def run_from_argv(self, argv: list[str]) -> None:
        first = next((word for word in argv[2:] if word != "--skip-checks"), None)
        self._chosen = first if first in _subcommands() else None
        super().run_from_argv(argv)
        sweep_after_command()

    def execute(self, *args: Any, **options: Any) -> str | None:
        with as_command_errors():
            return super().execute(*args, **options)

    def handle(self, *args: Any, **options: Any) -> None:
        subcommand = import_string(_subcommands()[options["subcommand"]])
        subcommand(Namespace(**options), self.stdout).run()


def _subcommands() -> dict[str, str]:
    return SUBCOMMANDS | dict(hooks.get("subcommands"))
