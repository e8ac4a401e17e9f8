"""The files that an undo may need."""

from django.db import models

from crm_merge.models.journal import Merge


class KeptFile(models.Model):
    """A file that a merge's snapshot refers to. It is kept while the merge can be undone."""

    merge = models.ForeignKey(Merge, models.CASCADE, related_name="+")
    #: The file field, as "app.model.field". It identifies the storage.
    field = models.TextField()
    name = models.TextField(db_index=True)
    #: The host's code has tried to delete the file.
    delete_requested = models.BooleanField(default=False)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.name
