"""Converting a command's expected exceptions to a `CommandError` with a readable message."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from django.core.exceptions import PermissionDenied, ValidationError
from django.core.management.base import CommandError
from django.db import Error as DatabaseError
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from crm_merge.errors import Refused
from crm_merge.registry import NotRegistered
from merge_rules import InvalidRules


@contextmanager
def as_command_errors() -> Iterator[None]:
    try:
        yield
    except (Refused, InvalidRules, NotRegistered, PermissionDenied) as error:
        raise CommandError(str(error)) from error
    except ValidationError as error:
        raise CommandError(" ".join(error.messages)) from error
    except DatabaseError as error:
        raise CommandError(_diagnose(error)) from error
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        raise CommandError(f"{place}{error.strerror or error}.") from error
    except KeyboardInterrupt:
        raise CommandError("Interrupted.", returncode=130) from None


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name this path in an error, and not the temporary file that may stand in for it."""
    try:
        yield
    except OSError as error:
        raise CommandError(f"Cannot write {path}: {error.strerror}.") from error


def _diagnose(error: DatabaseError) -> str:
    cause = str(error).strip().partition("\n")[0].rstrip(".")
    if connection.connection is None:
        return f"Cannot connect to the database: {cause}."
    with suppress(DatabaseError):
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            return "The database is not set up yet. Run the migrate command first."
    return f"The database reported an error: {cause}."
