"""Keeping the values of encrypted and secret fields out of our tables as plain text.

A value that must come back is encrypted by its own field, so it is as safe here as in the host's
table. Where the field does not encrypt in Python, the key is derived from SECRET_KEY. A value that
is only compared is replaced by a keyed hash.
"""

import json
from base64 import urlsafe_b64encode
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, connections
from django.utils.crypto import salted_hmac

from crm_merge.registry import find_schema
from crm_merge.schema.roles import field_roles
from crm_merge.schema.tables import JSON_NULL, Field, Table
from crm_merge.storage import codec

# An encrypted value is written as {"$encrypted": ["field" or "secret_key", what was stored]}.
_TAG = "$encrypted"
# Shorter text turns up in a ciphertext by chance.
_SHORTEST_RECOGNISABLE = 6

_names: dict[tuple[str, Table], tuple[object, frozenset[str]]] = {}


class Unreadable(Exception):
    """A stored value cannot be decrypted, usually because its key has been replaced."""


def encrypted_names(table: Table) -> frozenset[str]:
    return _names_with("encrypted", table)


def secret_names(table: Table) -> frozenset[str]:
    return _names_with("secret", table)


def has_hidden_columns(table: Table) -> bool:
    return bool(_names_with("encrypted", table) or _names_with("secret", table))


def _names_with(flag: str, table: Table) -> frozenset[str]:
    """Return the columns whose role has this flag, cached until a registration changes roles."""
    roles, known = field_roles(table), _names.get((flag, table))
    if known is None or known[0] is not roles:
        names = {name for name, role in roles.items() if getattr(role, flag)}
        known = _names[flag, table] = (roles, frozenset(names.difference(table.pk_names)))
    return known[1]


def is_encrypted(stored: Any) -> bool:
    return type(stored) is dict and stored.keys() == {_TAG}


def encrypt(field: Field | None, value: Any) -> Any:
    """The value as JSON that `decrypt` reads. A custom field has no `field`. Blanks stay blank."""
    if value is None or (type(value) is str and not value) or is_encrypted(value):
        return value
    if field and value is not JSON_NULL and (stored := _encrypted_by(field, value)):
        return {_TAG: ["field", stored]}
    text = codec.dumps(codec.encode(field, value) if field else value)
    return {_TAG: ["secret_key", cipher().encrypt(text.encode()).decode()]}


def decrypt(field: Field | None, stored: Any) -> Any:
    """What `encrypt` was given. Raises Unreadable."""
    if not is_encrypted(stored):
        return stored
    try:
        kind, data = stored[_TAG]
        if kind == "field":
            return _decrypted_by(field, codec.untagged(data))
        plain = json.loads(cipher().decrypt(data))
        return codec.decode(field, plain) if field else codec.untagged(plain)
    except Exception as error:  # Each library has errors of its own.
        raise Unreadable from error


def _encrypted_by(field: Field, value: Any) -> str | bytes | None:
    """What the field would store, if that hides the value and can be read back."""
    with suppress(Exception):
        stored = field.get_db_prep_save(value, connections[DEFAULT_DB_ALIAS])
        # The database drivers wrap bytes.
        stored = getattr(stored, "obj", None) or getattr(stored, "adapted", stored)
        stored = bytes(stored) if isinstance(stored, bytearray | memoryview) else stored
        hidden = isinstance(stored, str | bytes) and not _shows(stored, value)
        if hidden and _decrypted_by(field, stored) == value:
            return stored
    return None


def _shows(stored: str | bytes, value: Any) -> bool:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return any(_shows(stored, item) for item in items)
    text = stored if isinstance(stored, str) else stored.decode(errors="replace")
    plain = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    if len(text) < len(plain) + _SHORTEST_RECOGNISABLE:
        return True  # No cipher adds so little.
    spellings = (plain, json.dumps(plain)[1:-1])
    return len(plain) >= _SHORTEST_RECOGNISABLE and any(each in text for each in spellings)


def _decrypted_by(field: Any, stored: Any) -> Any:
    value = field.from_db_value(stored, None, connections[DEFAULT_DB_ALIAS])
    if value == stored:
        raise Unreadable  # Many libraries hand back what they cannot decrypt.
    return value


def cipher() -> Any:
    """A Fernet whose key is derived from SECRET_KEY."""
    # Imported here because few projects ever get this far, and it is slow to load.
    from cryptography.fernet import Fernet, MultiFernet

    secrets = [settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS]
    keys = [salted_hmac(_TAG, "", secret, algorithm="sha256").digest() for secret in secrets]
    return MultiFernet([Fernet(urlsafe_b64encode(key)) for key in keys])


def _is_encrypted_column(table: Table, encrypted: frozenset[str], name: str) -> bool:
    """Whether a rule's name stands for an encrypted field, or for a custom field inside one."""
    if name in table.fields or f"{name}_id" in table.fields:
        return name in encrypted
    return bool(
        encrypted and (schema := find_schema(table.model)) and schema.json_name in encrypted
    )


def encrypt_choices(table: Table, choices: dict[str, Any]) -> dict[str, Any]:
    """A person's choices, with the values that they typed into encrypted fields encrypted."""
    if "overrides" not in choices or not (encrypted := encrypted_names(table)):
        return choices
    names = {n for n in choices["overrides"] if _is_encrypted_column(table, encrypted, n)}
    return _convert_typed(table, choices, names, _encrypt_untagged)


def _encrypt_untagged(field: Field | None, value: Any) -> Any:
    """Encrypt a value that may already have been through JSON."""
    return encrypt(field, codec.untagged(value))


def decrypt_choices(table: Table, choices: dict[str, Any]) -> dict[str, Any]:
    """The reverse of `encrypt_choices`. A choice that can no longer be read is left out."""
    if "overrides" not in choices:
        return choices
    return _convert_typed(table, choices, set(choices["overrides"]), decrypt)


def _convert_typed(
    table: Table, choices: dict[str, Any], names: set[str], convert: Callable[[Any, Any], Any]
) -> dict[str, Any]:
    overrides = {}
    for name, choice in choices["overrides"].items():
        with suppress(Unreadable):
            if name in names and isinstance(choice, Mapping) and "value" in choice:
                overrides[name] = {"value": convert(table.fields.get(name), choice["value"])}
            else:
                overrides[name] = choice
    return choices | {"overrides": overrides}


def encrypt_dropped(table: Table, dropped: dict[str, list[Any]]) -> dict[str, list[Any]]:
    """Lists of values by column name, with those of encrypted columns encrypted."""
    encrypted = encrypted_names(table)
    return dropped | {
        name: [_encrypt_untagged(table.fields.get(name), value) for value in values]
        for name, values in dropped.items()
        if _is_encrypted_column(table, encrypted, name)
    }


def decrypt_dropped(table: Table, dropped: dict[str, list[Any]]) -> dict[str, list[Any]]:
    """The reverse of `encrypt_dropped`, without the columns that can no longer be read."""
    readable = {}
    for name, values in dropped.items():
        with suppress(Unreadable):
            readable[name] = [decrypt(table.fields.get(name), value) for value in values]
    return readable


def masked(table: Table, values: Mapping[str, Any]) -> dict[str, Any]:
    """Keyed hashes of those of these values, by column name, that are encrypted or secret.

    Equal values get equal hashes, and nobody can test a guess without SECRET_KEY.
    """
    encrypted, secret = encrypted_names(table), secret_names(table)
    if not (encrypted or secret):
        return {}
    return {
        name: {codec.MASK: _hash(f"{table.label}.{name}", value)}
        for name, value in values.items()
        if (name in secret or _is_encrypted_column(table, encrypted, name))
        and not codec.is_mask(value)
    }


def _hash(place: str, value: Any) -> str:
    digest = salted_hmac(f"{codec.MASK}{place}", codec.canonical(value), algorithm="sha256")
    return digest.hexdigest()
