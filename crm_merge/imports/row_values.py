"""A row's values as they are stored, without the plain text of secret and encrypted fields."""

from collections.abc import Collection, Mapping
from typing import Any

from crm_merge.imports.digests import digests_of, matching
from crm_merge.models import ImportedRow
from crm_merge.storage import codec, encryption

Values = dict[str, Any]


class Unknown:
    """A value that is known only not to be the file's: it has expired, or it is a secret."""


UNKNOWN = Unknown()


def protected(values: Values, secret: Collection[str], encrypted: Collection[str]) -> Values:
    """Return the values with secrets replaced by hashes, and encrypted fields encrypted."""
    if not (secret or encrypted):
        return values
    hashes = digests_of(0, {name: values[name] for name in secret if name in values})
    return (
        values
        | {name: encryption.encrypt(None, values[name]) for name in encrypted if name in values}
        | {name: {codec.MASK: digest} for name, digest in hashes.items()}
    )


def readable(stored: Mapping[str, Any], now: Mapping[str, Any]) -> Values:
    """Reverse `protected()`. A secret is known only if it is the same as in `now`."""
    values = dict(stored)
    for name, value in stored.items():
        if type(value) is not dict:
            continue
        if codec.is_mask(value):
            values[name] = matching(0, {name: value[codec.MASK]}, now).get(name, UNKNOWN)
        else:
            try:
                values[name] = encryption.decrypt(None, value)
            except encryption.Unreadable:
                values[name] = UNKNOWN
    return values


def last_values(row: ImportedRow, now: Mapping[str, Any]) -> Values:
    """Return what the source last said. An expired value is known only if `now` has the same."""
    if row.digests:
        return dict.fromkeys(row.digests, UNKNOWN) | matching(row.pk, row.digests, now)
    return readable(row.values, now)
