"""The presets that a new rule set can start from."""

from dataclasses import dataclass
from typing import Any

from django.utils.translation import gettext as _

from crm_merge.admin.rules import rule_labels
from crm_merge.schema.schema import Schema

IN_FORCE = "in_force"


@dataclass(frozen=True, slots=True, kw_only=True)
class Preset:
    key: str
    name: str
    about: str
    document: dict[str, Any]


def presets(schema: Schema) -> list[Preset]:
    columns = schema.fixed_layout.columns
    times = [name for name in schema.table.modified_times if name in columns]
    latest = [{"by": "highest", "field": name} for name in times[:1]]
    fullest = [{"by": "most_complete"}]
    abouts = {
        "do_not_merge": _("The most complete record survives as it is, and takes no values."),
        "fill_if_empty": _("The most complete record survives, and the others fill its gaps."),
        "always_replace": _("Each field takes its value from the latest record that has one.")
        if latest
        else _("Each field takes the value that most records agree on."),
    }
    priorities = {"fill_if_empty": latest, "always_replace": latest or [{"by": "most_common"}]}
    return [
        Preset(
            key=strategy,
            name=str(rule_labels.METHODS[strategy]),
            about=about,
            document={
                "survivor": fullest + latest,
                "default": {"strategy": strategy, "priority": priorities.get(strategy, [])},
            },
        )
        for strategy, about in abouts.items()
    ]
