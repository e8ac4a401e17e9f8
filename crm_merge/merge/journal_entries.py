"""What the journal stores about an applied plan."""

from datetime import datetime
from typing import Any

from crm_merge import access
from crm_merge.merge import apply_conversions
from crm_merge.merge.plan import Plan
from crm_merge.schema.tables import Row
from crm_merge.storage import codec, snapshots


def earlier_merges(plan: Plan) -> dict[int, str]:
    """Return the earlier merges that led to a loser, by id, with that loser's key."""
    earlier: dict[int, str] = {}
    if (converted := plan.converted) and converted.history:
        return dict.fromkeys(converted.history.merge_ids, converted.schema.table.key(converted.pk))
    for pk, history in plan.histories.items():
        if pk != plan.survivor:
            earlier |= dict.fromkeys(history.merge_ids, plan.schema.table.key(pk))
    return earlier


def entry(
    approved: Plan, plan: Plan, user: access.User, changes: Row, places: list[Any] | None
) -> Row:
    """Return the journal's row for one merge. `plan` has the steps that were really taken."""
    table, survivor = plan.schema.table, plan.rows[plan.survivor]
    snapshot = snapshots.dumps(
        table,
        survivor=snapshots.without_custom_secrets(plan.layout, survivor),
        changes=snapshots.without_custom_secrets(plan.layout, changes),
        losers=[row for row in plan.rows.values() if row is not survivor],
        moves=plan.related.moves,
        drops=plan.related.drops,
        earlier=earlier_merges(plan),
        why=_why(plan),
        places=places,
        converted=apply_conversions.for_snapshot(plan),
    )
    key = table.key(plan.survivor)
    return {
        "scope": plan.scope,
        "survivor_key": key,
        "living_key": key,
        "fingerprint": approved.fingerprint,
        "user_id": user.pk if user else None,
        "user_name": user.get_username() if user else "",
        "snapshot": snapshot,
        "stamps": _stamps(plan, survivor | changes) if table.modified_times else "",
    }


def _why(plan: Plan) -> dict[str, Any]:
    """Return the snapshot's explanation of each field that changed, lost a value or was chosen."""
    before, dropped, chosen = plan.records[plan.survivor], plan.dropped, plan.request.overrides
    decisions, amended, keys = plan.result.decisions, plan.amended, plan.keys
    notable = [
        name
        for name, value in plan.values.items()
        if (name in dropped or value != before.get(name) or name in chosen) and name not in amended
    ]
    groups = [(names, decisions[names[0]]) for names in decisions.grouped(notable)]
    if amended:
        groups += [([name], decision) for name, decision in amended.items()]
    return {
        "survivor": plan.survivor_reason,
        "reasons": [[names, d.outcome, keys(d.sources), d.reason] for names, d in groups],
        "dropped": dropped,
        "choices": plan.choices,
    }


def _stamps(plan: Plan, merged: Row) -> str:
    """Record the members' latest modified time, so that a merge does not make old data look new."""
    stamps: dict[str, list[datetime]] = {}
    for name in plan.schema.table.modified_times:
        times = [
            (plan.histories[pk].ranking_times(row) if pk in plan.histories else {}).get(
                name, row[name]
            )
            for pk, row in plan.rows.items()
        ]
        if plan.converted:
            times.append(plan.converted.record.get(name))
        if known := [time for time in times if time is not None]:
            stamps[name] = [merged[name], max(known)]
    return codec.dumps(stamps) if stamps else ""
