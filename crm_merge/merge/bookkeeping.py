"""Checks and notes for the columns that no rule decides: tree positions and deleted flags."""

from collections.abc import Sequence

from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from crm_merge.libraries.soft_deletion import is_deleted_flag
from crm_merge.merge.related_plan import RowGroup
from crm_merge.schema.roles import field_roles
from crm_merge.schema.tables import Table
from crm_merge.storage.trees import Forest
from merge_rules import Problem


def check_deleted_flags(table: Table, groups: Sequence[RowGroup]) -> None:
    """Hold a merge of live records into a soft-deleted one, since no merge clears the flag."""
    roles = field_roles(table)
    for flag in (n for n, f in table.fields.items() if roles[n].bookkeeping and is_deleted_flag(f)):
        for group in groups:
            if group.rows[0][flag] and not all(row[flag] for row in group.rows):
                sentence = _("The surviving record is flagged as deleted. Choose another survivor.")
                group.found.add_problem(Problem("survivor_deleted", None, sentence))


def describe_tree_moves(table: Table, groups: Sequence[RowGroup]) -> None:
    """Add a note to the preview about children that move in a tree without a parent link."""
    if table.tree is None or table.tree.parent:
        return
    members = [[table.pk_of(row) for row in group.rows] for group in groups]
    forest = Forest(table.tree, (pk for pks in members for pk in pks), lock=False)
    for group, (survivor, *losers) in zip(groups, members, strict=True):
        links = forest.links_for_merge(survivor, losers)
        if count := len(links.keys() - {survivor, *losers}):
            sentence = ngettext(
                "%d child moves under the surviving record, with all that is below it.",
                "%d children move under the surviving record, with all that is below them.",
                count,
            )
            group.found.notes.append(sentence % count)
        if survivor in links:
            sentence = _("The surviving record moves up the tree, to its ancestor's level.")
            group.found.notes.append(sentence)
