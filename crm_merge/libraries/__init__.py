"""What popular Django libraries need of a merge, where no general mechanism can tell.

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


def _ask(question: str, subject: Any) -> Any:
    for name in _LIBRARIES:
        if f"{name}.models" in sys.modules:
            function = getattr(import_module(f"{__name__}.{name}"), question, None)
            if function and (answer := function(subject)):
                return answer
    return None


def _is_from(thing: Any, modules: tuple[str, ...]) -> bool:
    module = f"{getattr(thing, '__module__', '')}."
    return module.startswith(tuple(f"{name}." for name in modules))


def field_role(field: Any) -> tuple[str, str] | None:
    """The name of the role that an installed library gives this field, and why."""
    if not hasattr(field, "model"):
        return None
    if (tree := tree_of(field.model)) and field.attname in tree.columns:
        return "bookkeeping", "It holds the record's position in its tree."
    role: tuple[str, str] | None = _ask("field_role", field)
    return role or soft_deletion.field_role(field)


@cache
def tree_of(model: Any) -> Tree | None:
    """How the model stores positions in a tree, if it does."""
    tree: Tree | None = _ask("tree_of", model)
    return tree


def why_history(model: Any) -> str | None:
    """A sentence, if a library logs changes in this model."""
    if any(_is_from(base, _LOGS) and hasattr(base, "_meta") for base in model.__mro__):
        return "A library logs changes in it."
    why: str | None = _ask("why_history", model)
    return why


def is_search_index(model: Any) -> bool:
    """Whether it is a library's own index. A model that only inherits from one is indexed."""
    return _is_from(model, _INDEXES) or bool(_ask("is_search_index", model))


def is_cache(model: Any) -> bool:
    """Whether each row is made from its parent and can be made again, as a thumbnail is."""
    return bool(_ask("is_cache", model))


def after_move(node: Any) -> None:
    """Let a library work out what depends on a node's parent."""
    _ask("after_move", node)


def records_changes(receiver: Any) -> bool:
    """Whether this signal receiver only writes a history or a search index."""
    return _is_from(receiver, (*_LOGS, *_INDEXES)) or bool(_ask("records_changes", receiver))


@cache
def save_options(model: Any) -> dict[str, Any]:
    """The arguments that keep the model's `save()` from changing more than it is given."""
    return _ask("save_options", model) or {}
