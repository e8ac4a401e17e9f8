"""What a merge means for the columns that no rule decides: tree positions and deleted flags."""

from collections.abc import Sequence

from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from crm_merge.libraries.soft_deletion import is_deleted_flag
from crm_merge.merge.related_plan import RowGroup
from crm_merge.schema.roles import field_roles
from crm_merge.schema.tables import Table
from crm_merge.storage.trees import Forest
from merge_rules import Problem


def check_deleted_flags(table: Table, unions: Sequence[RowGroup]) -> None:
    """No merge changes such a flag, so a live record would vanish into a deleted one."""
    roles = field_roles(table)
    for flag in (n for n, f in table.fields.items() if roles[n].bookkeeping and is_deleted_flag(f)):
        for union in unions:
            if union.rows[0][flag] and not all(row[flag] for row in union.rows):
                sentence = _("The surviving record is flagged as deleted. Choose another survivor.")
                union.found.add_problem(Problem("survivor_deleted", None, sentence))


def describe_tree_moves(table: Table, unions: Sequence[RowGroup]) -> None:
    """Children that no link leads to move with their positions. Say so in the preview."""
    if table.tree is None or table.tree.parent:
        return
    members = [[table.pk_of(row) for row in union.rows] for union in unions]
    forest = Forest(table.tree, (pk for pks in members for pk in pks), lock=False)
    for union, (survivor, *losers) in zip(unions, members, strict=True):
        links = forest.links_for_merge(survivor, losers)
        if count := len(links.keys() - {survivor, *losers}):
            sentence = ngettext(
                "%d child moves under the surviving record, with all that is below it.",
                "%d children move under the surviving record, with all that is below them.",
                count,
            )
            union.found.notes.append(sentence % count)
        if survivor in links:
            sentence = _("The surviving record moves up the tree, to its ancestor's level.")
            union.found.notes.append(sentence)
