"""Keeping an edit from making an account its own ancestor."""

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from crm_merge.contacts.models import Account
from crm_merge.schema.tables import table_of
from crm_merge.storage import link_chains


def check_parent(account_id: int | None, parent_id: int | None) -> None:
    """Raise ValidationError if the parent is the account itself or one of its branches.

    Call it in the transaction that saves the account. It locks the ancestors until then, so that
    two edits cannot each close half of a loop.
    """
    if account_id and account_id in link_chains.read(
        table_of(Account), "parent_id", "id", [parent_id], lock=True
    ):
        raise ValidationError(_("An account cannot be under itself or one of its branches."))
