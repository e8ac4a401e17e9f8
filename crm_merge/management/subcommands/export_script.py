"""`dedupe export script`."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from django.core.management.base import CommandError

from crm_merge.exports.salesforce.script import INSTRUCTIONS, make_script
from crm_merge.management.failures import writing
from crm_merge.management.subcommands.base import counted


def export_script(options: Namespace) -> Iterator[str]:
    """Write the script to a folder or a zip file, and yield the lines to print."""
    path: Path = options.out
    if getattr(options, "for").lower() not in ("", "salesforce"):
        raise CommandError("There is a script only for salesforce.")
    if str(path) == "-":
        raise CommandError("A script has several files. Give --out a folder or a .zip file.")
    script = make_script(None, options.source)
    with writing(path):
        if path.suffix.lower() == ".zip":
            with path.open("wb") as file:
                script.write_zip(file)
        elif path.exists() and not path.is_dir():
            raise CommandError(f"{path} is a file. Give --out a folder or a .zip file.")
        else:
            script.save_in(path)
    if script.file_count:
        yield f"Wrote {counted(script.file_count, 'Apex file')} and {INSTRUCTIONS} to {path}."
    else:
        yield "There is nothing for a script to do."
    yield from (f"{label}: {count:,}" for label, count in script.counts())
    yield from script.notes
