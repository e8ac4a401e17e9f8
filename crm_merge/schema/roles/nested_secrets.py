"""Hiding the passwords and tokens that a JSON value holds under its own keys."""

from typing import Any

from crm_merge.schema.roles.by_name import is_secret_name

MASK = "••••••"


def without_secrets(value: Any) -> Any:
    """The value for showing: whatever it has under a key such as "api_key" is masked."""
    if isinstance(value, list):
        return [without_secrets(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: MASK if _is_secret(key, item) else without_secrets(item) for key, item in value.items()
    }


def _is_secret(key: Any, item: Any) -> bool:
    return bool(item) and not isinstance(item, bool) and is_secret_name(str(key))
