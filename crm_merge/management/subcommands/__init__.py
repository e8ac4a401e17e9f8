"""The subcommands of `dedupe`. One of ours is a line here; another app calls `add_subcommand`."""

#: The dotted path of each one's `Subcommand` class, loaded only when `dedupe` runs.
SUBCOMMANDS: dict[str, str] = {
    "merge": "crm_merge.management.subcommands.merge.MergeAll",
    "undo": "crm_merge.management.subcommands.undo.Undo",
    "erase": "crm_merge.management.subcommands.erase.Erase",
    "export": "crm_merge.management.subcommands.export.Export",
    "scan": "crm_merge.management.subcommands.scan.Scan",
    "inspect": "crm_merge.management.subcommands.inspect.Inspect",
    "rules": "crm_merge.management.subcommands.rules.Rules",
}


def add_subcommand(name: str, class_path: str) -> None:
    SUBCOMMANDS[name] = class_path
