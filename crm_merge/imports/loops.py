"""Keeping an import from making a record its own ancestor."""

import re
from collections.abc import Iterator, Sequence

from crm_merge.imports.links import NewRecord
from crm_merge.imports.update_plans import RecordPlan
from crm_merge.storage import link_chains

LOOP = "The record would be under itself."
# Other links between two records, such as a spouse, may well go both ways.
_UPWARDS = re.compile(r"parent|reports_?to|manager|supervisor|boss|head_?office")


def closing_loops(plans: Sequence[RecordPlan]) -> Iterator[tuple[RecordPlan, str]]:
    """Yield each plan whose new parent leads back to its own record, with the link's name."""
    for target in dict.fromkeys(plan.target for plan in plans):
        for relation in target.schema.own_relations:
            name, column = relation.field.name, relation.column
            own = [p for p in plans if p.target is target and p.changes.get(name) is not None]
            if not (own and _UPWARDS.search(name)):
                continue
            starts = {plan.changes[name] for plan in own}
            stored = (key for key in starts if not isinstance(key, NewRecord))
            chains = link_chains.read(target.table, column, relation.target, stored)
            parents = {key: parent for key, (_pk, parent) in chains.items()}
            parents |= {
                plan.stored[relation.target]: None for plan in plans if name in plan.changes
            }
            for plan in own:
                key, at, seen = plan.stored[relation.target], plan.changes[name], set()
                while at is not None and at != key and at not in seen:
                    seen.add(at)
                    at = parents.get(at)
                if at == key:
                    yield plan, name
                else:
                    parents[key] = plan.changes[name]
