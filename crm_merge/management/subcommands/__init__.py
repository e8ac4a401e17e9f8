"""The subcommands of `dedupe`. One of ours is a line here; another app calls `add_subcommand`."""

#: The dotted path of each one's `Subcommand` class, loaded only when `dedupe` runs.
SUBCOMMANDS: dict[str, str] = {
    "merge": "crm_merge.management.subcommands.merge.MergeCommand",
    "undo": "crm_merge.management.subcommands.undo.UndoCommand",
    "erase": "crm_merge.management.subcommands.erase.EraseCommand",
    "export": "crm_merge.management.subcommands.export.ExportCommand",
    "scan": "crm_merge.management.subcommands.scan.ScanCommand",
    "inspect": "crm_merge.management.subcommands.inspect.InspectCommand",
    "rules": "crm_merge.management.subcommands.rules.RulesCommand",
}


def add_subcommand(name: str, class_path: str) -> None:
    SUBCOMMANDS[name] = class_path
