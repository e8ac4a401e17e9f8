"""The steps that come between the rules and a person's choices, if the caller asks for them."""

from typing import Any

from .draft import MergeState
from .safeguards import ConsentField, CurrentJob
from .wording import problems

_DELIMITER = "|"


def keep_refusals(draft: MergeState) -> None:
    """In each consent field that no rule names, let any record's opt-out win."""
    document = draft.document
    for field, consent in document.safeguards.consent.items():
        if field in document.deciders or field not in draft.values:
            continue
        refusing = [
            at
            for at, record in enumerate(draft.records)
            if (value := record.get(field)) is not None and consent.refuses(value)
        ]
        if refusing:
            refusing.sort(key=lambda at: at != draft.survivor)
            _keep_refusal(draft, field, consent, refusing)


def _keep_refusal(
    draft: MergeState, field: str, consent: ConsentField, refusing: list[int]
) -> None:
    by_subject: dict[Any, int] = {}
    for at in refusing:
        by_subject.setdefault(consent.subject(draft.records[at][field]), at)
    sources = tuple(by_subject.values())
    values = [draft.records[at][field] for at in sources]
    value = values[0]
    if len(values) > 1:
        # "No calls" on one record and "No post" on another must both be kept.
        value = _joined(values)
        if value is None:
            draft.report("conflict", field, problems.two_refusals(draft.rule_for(field), field))
            value, sources = values[0], sources[:1]
        else:
            draft.kept[field].update(map(draft.rule_for(field).key, values))
    draft.set_value(field, value, ("refusal", sources, None))


def _joined(values: list[Any]) -> Any:
    if all(isinstance(value, list) for value in values):
        items = [item for value in values for item in value]
        return [item for at, item in enumerate(items) if item not in items[:at]]
    if all(isinstance(value, str) for value in values):
        parts = (part.strip() for value in values for part in value.split(_DELIMITER))
        return _DELIMITER.join(dict.fromkeys(filter(None, parts)))
    return None


def take_current_job(draft: MergeState, job: CurrentJob) -> None:
    """Take the job's fields from one record, where the rules would only favour the survivor."""
    at = draft.ids.index(job.record_id)
    row = draft.rows[at]
    for field in (*job.fields, *(field for field in job.if_filled if field in row)):
        rule = draft.rule_for(field)
        plain = rule.strategy == "fill_if_empty" and not (rule.is_group or rule.where)
        if plain and field in draft.values and at in draft.ranker(rule).taking_part:
            draft.set_value(field, row.get(field), ("current_job", (at,), None))
