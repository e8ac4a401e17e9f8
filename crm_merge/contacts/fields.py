from typing import Any

from django.db import models


class ModifiedField(models.DateTimeField):  # type: ignore[type-arg]
    """An `auto_now` time that keeps a value given on insert, so imported data keeps its age."""

    def pre_save(self, model_instance: models.Model, add: bool) -> Any:
        given = getattr(model_instance, self.attname)
        return given if add and given is not None else super().pre_save(model_instance, add)
