"""Fields that store several choices in one text, as django-countries and -multiselectfield do."""

from typing import Any

from django.utils.choices import flatten_choices


def choices_of(field: Any) -> list[tuple[Any, Any]]:
    """The field's values and labels. A library's own `flatchoices` may be None."""
    return list(flatten_choices(field.choices))


def holds_several(field: Any) -> bool:
    names = [cls.__name__ for cls in type(field).__mro__]
    several = getattr(field, "multiple", False) is True or "MultiSelectField" in names
    return several and bool(field.choices)


def chosen_in(field: Any, value: Any) -> list[Any]:
    """The choices that a value of the field stands for."""
    if isinstance(value, list | tuple):
        return list(value)
    return value.split(",") if isinstance(value, str) and holds_several(field) else [value]


def label_of(field: Any, value: Any) -> str:
    labels = {str(code): label for code, label in choices_of(field)}
    return ", ".join(str(labels.get(str(code), code)) for code in chosen_in(field, value))
