"""The demo's user. Its generated password is stored in the data folder."""

import secrets
from pathlib import Path

from django.contrib.auth.models import User

from crm_merge.standalone.environment import stored_secret

USERNAME = "demo"


def ensure_login(data_folder: Path) -> str:
    """Make sure that the user can log in, and return the password."""
    password = stored_secret(data_folder, "demo_password", secrets.token_hex(8))
    user, _ = User.objects.update_or_create(
        username=USERNAME, defaults={"is_active": True, "is_staff": True, "is_superuser": True}
    )
    # Setting it again would end the user's sessions.
    if not user.check_password(password):
        user.set_password(password)
        user.save(update_fields=["password"])
    return password
