"""What popular Django libraries need of a merge, where no general mechanism can tell."""

from typing import Any


def field_role(field: Any) -> tuple[str, str] | None:
    """The name of the role that an installed library gives this field, and why."""
    return None
