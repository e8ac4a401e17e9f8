"""Choosing the plans that one transaction applies, when some of them share rows."""

from collections.abc import Hashable
from functools import cached_property

from crm_merge.merge import collisions
from crm_merge.merge.plan import Plan
from crm_merge.merge.planner import Planner
from crm_merge.storage.transactions import RowClaims

#: The rankings that look at a value itself, and so can tell two links to duplicates apart.
_BY_VALUE = {"most_common", "longest", "shortest"}


class BatchOrder:
    """Sets that share a row are merged in the order given, each in a later transaction.

    In a hierarchy with a set on every level, that would be a transaction for each level. So where
    the order makes no difference, a set may overtake its waiting parent or child.
    """

    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._in_order = RowClaims()
        #: The rows that no overtaking set may write.
        self._reserved: set[Hashable] = set()
        self.overtaking: set[Plan] = set()

    def admits(self, plan: Plan) -> bool:
        """Whether the plan can be applied together with those admitted before it."""
        rows = plan.related.members | plan.related.touched
        admitted = self._in_order.free(rows, plan.consulted)
        if not self._is_any_order_alike:
            return admitted
        is_flexible = bool(plan.losers) and not plan.consulted
        if is_flexible and not admitted:
            if admitted := self._reserved.isdisjoint(rows):
                self.overtaking.add(plan)
            else:
                own = {part.label for part in plan.schema.table.lineage}
                rows = {(label, pk) for label, pk in rows if label not in own}
        self._reserved |= rows | plan.consulted
        return admitted

    @cached_property
    def _is_any_order_alike(self) -> bool:
        """Whether no rule, constraint or scope depends on which duplicate a self link names."""
        schema, rules = self._planner.schema, self._planner.rules.engine
        links = schema.own_relations
        return bool(links and not schema.table.tree) and not any(
            link.field.name in rules.fields_named
            or any(c.by in _BY_VALUE for c in rules.rule_for(link.field.name).priority)
            or link.field in schema.scope_links
            or collisions.uniques_on(link.table, {link.column})
            for link in links
        )
