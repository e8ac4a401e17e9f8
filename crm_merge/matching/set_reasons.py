"""One sentence for each set: what agreed, and what keeps the set from certain."""

from collections import defaultdict
from collections.abc import Sequence

from django.utils.translation import gettext as _

from crm_merge import access
from crm_merge.matching.config import MatchConfig
from crm_merge.matching.hide_linked_values import as_seen_by
from crm_merge.matching.records import MatchRecords
from crm_merge.matching.rescore import kept_apart
from crm_merge.models import Confidence, DuplicateSet, Member, Separation
from crm_merge.schema.schema import Schema
from crm_merge.sets import dismissals
from crm_merge.storage import reads
from merge_rules.matching import MAX_CLUSTER, RecordTable, describe_sets, divide

Origin = DuplicateSet.Origin


def describe(schema: Schema, sets: Sequence[DuplicateSet], user: access.User) -> dict[int, str]:
    """Return each set's sentence by its id, from the records and rules as they are today.

    The caller checks that the user may see the sets. A merged set has no sentence, nor has any set
    of a model without usable match rules.
    """
    sentences = {found.pk: "" for found in sets}
    unmerged = {found.pk: found for found in sets if found.state != DuplicateSet.State.MERGED}
    if not unmerged:
        return sentences
    config, keys = MatchConfig(schema), defaultdict[int, list[str]](list)
    members = Member.objects.order_by("pk").values_list("duplicate_set_id", "key")
    for set_id, key in reads.where_in(members, "duplicate_set", unmerged):
        if len(keys[set_id]) < MAX_CLUSTER:
            keys[set_id].append(key)
    if not config.has_usable_rules:
        return sentences
    rows = MatchRecords(config).read({key for own in keys.values() for key in own})
    at = {key: position for position, key in enumerate(rows)}
    present = {pk: [key for key in own if key in at] for pk, own in keys.items()}
    present = {pk: own for pk, own in present.items() if len(own) > 1}
    if not present:
        return sentences
    groups = [sorted(at[key] for key in own) for own in present.values()]
    table = visible_only = RecordTable(config.rules, rows.values())
    if (seen := as_seen_by(user, config, rows)) != rows:
        visible_only = RecordTable(config.rules, seen.values())
    apart = kept_apart(config, list(rows), honour_dismissals=False)
    for pk, group, sentence, clusters, separated in zip(
        present,
        groups,
        describe_sets(visible_only, config.statistics, groups, gettext=_),
        divide(table, config.statistics, groups, apart),
        dismissals.marked_not_duplicates(
            schema, [list(map(schema.table.pk, own)) for own in present.values()]
        ),
        strict=True,
    ):
        current = next((c.confidence.value for c in clusters if len(c.members) == len(group)), None)
        undone = separated == Separation.Kind.UNDONE
        sentences[pk] = _add_context(unmerged[pk], sentence, current, undone)
    return sentences


def _add_context(found: DuplicateSet, sentence: str, current: str | None, undone: bool) -> str:
    """Add whatever else explains the confidence that is stored with the set."""
    origins: dict[str, str] = {
        Origin.IMPORT: _("An imported file put these records together. By the match rules:"),
        Origin.MANUAL: _("A person put these records together. By the match rules:"),
        Origin.CODE: _("A program put these records together. By the match rules:"),
    }
    if found.origin in origins:
        return f"{origins[found.origin]} {sentence}"
    if undone and current == Confidence.CERTAIN and found.confidence != current:
        return f"{sentence} {_('Not certain: a merge of these records was undone.')}"
    if current == found.confidence or not found.is_live:
        return sentence
    if current is None:
        changed = _("The records or the match rules have changed, and they are not one set today.")
    else:
        changed = _("The records or the match rules have changed, and today this set is %s.")
        changed %= Confidence(current).label.lower()
    return f"{changed} {sentence}"
