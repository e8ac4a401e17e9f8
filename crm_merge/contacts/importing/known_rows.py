"""Finding the rows and contacts that an id already belongs to, however it is spelled."""

from collections import defaultdict
from collections.abc import Collection

from crm_merge.contacts.models import Contact, ImportedRow
from crm_merge.contacts.source_ids import erased_key, spellings
from crm_merge.storage import reads

Identity = tuple[str, str]
"""A source and an external id."""


def _keys(identities: Collection[Identity], exact: bool) -> dict[Identity, list[str]]:
    return {
        (source, key): [key] if exact else list(dict.fromkeys([key, *spellings(key)]))
        for source, key in identities
        if key
    }


def find_rows(
    identities: Collection[Identity], *, exact: bool = False, only: Collection[str] = ()
) -> dict[Identity, list[ImportedRow]]:
    """The rows of each id that has any. One with the very same spelling comes first."""
    wanted = _keys(identities, exact)
    if ImportedRow.objects.filter(key_erased=True).exists():
        for (_source, key), keys in wanted.items():
            keys.append(erased_key(key))
    keys = list({key for keys in wanted.values() for key in keys})
    rows = ImportedRow.objects.only("source", "key", *only) if only else ImportedRow.objects.all()
    stored = {(row.source, row.key): row for row in reads.where_in(rows, "key", keys)}
    found = defaultdict(list)
    for identity, keys in wanted.items():
        for key in keys:
            if row := stored.get((identity[0], key)):
                found[identity].append(row)
    return dict(found)


def find_contacts(identities: Collection[Identity], *, exact: bool = False) -> dict[Identity, int]:
    """The contacts that have these ids themselves, whether or not an import made them."""
    wanted = _keys(identities, exact)
    query = Contact.objects.values_list("source", "external_id", "pk")
    found = reads.where_in(query, "external_id", {key for keys in wanted.values() for key in keys})
    stored = {(source, key): pk for source, key, pk in found}
    return {
        identity: stored[identity[0], key]
        for identity, keys in wanted.items()
        for key in reversed(keys)
        if (identity[0], key) in stored
    }


def current_contacts(identities: Collection[Identity]) -> dict[Identity, int]:
    """The contact that each id belongs to today. Imported rows know theirs through merges."""
    rows = find_rows(identities, only=["contact"])
    return find_contacts(identities) | {one: found[0].contact_id for one, found in rows.items()}
