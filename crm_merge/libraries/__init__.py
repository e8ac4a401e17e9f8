"""Support for popular Django libraries that need special handling in a merge.

Each library has a module of its own name, which defines any of the functions that are called
here. The module is loaded only if the host's code has imported that library.
"""

import sys
from functools import cache
from importlib import import_module
from typing import Any

from crm_merge.libraries import soft_deletion
from crm_merge.libraries.trees import Tree

_LIBRARIES = ("mptt", "polymorphic", "safedelete", "simple_history", "treebeard", "wagtail")

#: Apps whose models log changes, by top-level package.
_LOGS = ("auditlog", "easyaudit", "field_history", "field_audit", "pghistory", "reversion")
#: Apps that keep a search index up to date, by module.
_INDEXES = ("django_elasticsearch_dsl", "haystack", "modelsearch", "wagtail.search", "watson")


def _call_libraries(function_name: str, subject: Any) -> Any:
    """Call this function in each imported library's module. Returns the first true result."""
    for name in _LIBRARIES:
        if f"{name}.models" in sys.modules:
            function = getattr(import_module(f"{__name__}.{name}"), function_name, None)
            if function and (result := function(subject)):
                return result
    return None


def _is_from(obj: Any, modules: tuple[str, ...]) -> bool:
    module = f"{getattr(obj, '__module__', '')}."
    return module.startswith(tuple(f"{name}." for name in modules))


def field_role(field: Any) -> tuple[str, str] | None:
    """The name of the role that an installed library gives this field, and why."""
    if not hasattr(field, "model"):
        return None
    if (tree := tree_of(field.model)) and field.attname in tree.columns:
        return "bookkeeping", "It holds the record's position in its tree."
    role: tuple[str, str] | None = _call_libraries("field_role", field)
    return role or soft_deletion.field_role(field)


@cache
def tree_of(model: Any) -> Tree | None:
    """How the model stores positions in a tree, if it does."""
    tree: Tree | None = _call_libraries("tree_of", model)
    return tree


def why_history(model: Any) -> str | None:
    """Return the reason why this model is a history table, or None if it is not one."""
    if any(_is_from(base, _LOGS) and hasattr(base, "_meta") for base in model.__mro__):
        return "A library logs changes in it."
    why: str | None = _call_libraries("why_history", model)
    return why


def is_search_index(model: Any) -> bool:
    """Whether it is a library's own index. A model that only inherits from one is indexed."""
    return _is_from(model, _INDEXES) or bool(_call_libraries("is_search_index", model))


def is_cache(model: Any) -> bool:
    """Whether each row is made from its parent and can be made again, as a thumbnail is."""
    return bool(_call_libraries("is_cache", model))


def after_move(node: Any) -> None:
    """Let a library update the values that depend on a node's parent."""
    _call_libraries("after_move", node)


def records_changes(receiver: Any) -> bool:
    """Whether this signal receiver only writes a history or a search index."""
    return _is_from(receiver, (*_LOGS, *_INDEXES)) or bool(
        _call_libraries("records_changes", receiver)
    )


@cache
def save_options(model: Any) -> dict[str, Any]:
    """The arguments that keep the model's `save()` from changing more than it is given."""
    return _call_libraries("save_options", model) or {}
