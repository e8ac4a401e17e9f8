from django.apps import AppConfig
from django.utils.translation import gettext_lazy as _


class ContactsConfig(AppConfig):
    name = "crm_merge.contacts"
    verbose_name = _("Contacts")
    default_auto_field = "django.db.models.BigAutoField"
