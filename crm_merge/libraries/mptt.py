"""django-mptt: nested sets beside a link to the parent."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from mptt.models import MPTTModel  # type: ignore[import-untyped]

from crm_merge.libraries.trees import NestedSets, Tree


@dataclass(frozen=True, kw_only=True)
class _Mptt(NestedSets):
    def paused(self) -> AbstractContextManager[Any]:
        model: Any = self.model
        return model._tree_manager.disable_mptt_updates()  # type: ignore[no-any-return]


def tree_of(model: Any) -> Tree | None:
    if not issubclass(model, MPTTModel):
        return None
    options, field = model._mptt_meta, model._meta.get_field
    return _Mptt(
        model=field(options.left_attr).model._meta.concrete_model,
        columns=(options.tree_id_attr, options.left_attr, options.right_attr, options.level_attr),
        parent=field(options.parent_attr).attname,
        sorted_by=tuple(options.order_insertion_by),
        root_depth=0,
    )
