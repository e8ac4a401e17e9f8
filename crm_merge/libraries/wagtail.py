"""Wagtail: pages' addresses and revisions, the reference index, and images' renditions."""

from typing import Any


def _is_page(model: Any) -> bool:
    return hasattr(model, "_update_descendant_url_paths")


def field_role(field: Any) -> tuple[str, str] | None:
    if field.is_relation and field.related_model._meta.label == "wagtailcore.Revision":
        return "bookkeeping", "It names one of the record's own Wagtail revisions."
    if field.name == "url_path" and _is_page(field.model):
        return "bookkeeping", "Wagtail works it out from the page's position."
    return None


def is_search_index(model: Any) -> bool:
    return bool(model._meta.label == "wagtailcore.ReferenceIndex")


def is_cache(model: Any) -> bool:
    return any(base.__name__ == "AbstractRendition" for base in model.__mro__)


def records_changes(receiver: Any) -> bool:
    return getattr(receiver, "__name__", "") == "update_reference_index_on_save"


def after_move(node: Any) -> None:
    if _is_page(type(node)):
        old, new = node.url_path, node.set_url_path(node.get_parent())
        if old != new:
            type(node)._base_manager.filter(pk=node.pk).update(url_path=new)
            node._update_descendant_url_paths(old, new)
