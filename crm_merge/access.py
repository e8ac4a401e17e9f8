"""Who may do what, and to which records. A user of `None` is trusted code."""

from collections.abc import Callable, Collection
from copy import copy
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db import DEFAULT_DB_ALIAS, connection, models
from django.db.models import Case, Exists, ExpressionWrapper, OuterRef, Q, QuerySet, Value, When
from django.db.models.functions import Cast, Replace
from django.db.models.lookups import Exact
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from crm_merge.models import (
    CleanUp,
    CrossMatch,
    DuplicateSet,
    Member,
    Merge,
    MergedRecord,
    Run,
    RunEntry,
    Scan,
    SpotCheck,
)
from crm_merge.registry import matched_models, model_matches, schemas
from crm_merge.schema.matches import ModelMatch
from crm_merge.schema.schema import Schema
from crm_merge.schema.tables import stored_as
from crm_merge.storage import journal, reads

#: The host's user model, or None.
User = Any

#: Any one of these permissions opens the sets, the history or the runs.
SEE_SETS = ("review", "merge")
SEE_HISTORY = (*SEE_SETS, "undo")
SEE_RUNS = (*SEE_HISTORY, "merge_in_bulk")
SEE_REPORT = (*SEE_SETS, "configure")

_ACTIVITIES = {
    "review": gettext_lazy("review duplicates"),
    "merge": gettext_lazy("merge duplicates"),
    "merge_in_bulk": gettext_lazy("merge duplicates in bulk"),
    "undo": gettext_lazy("undo merges"),
    "import": gettext_lazy("import records"),
    "export": gettext_lazy("export records"),
    "configure": gettext_lazy("configure duplicate management"),
}


def allowed(user: User, *any_of: str) -> bool:
    return user is None or any(user.has_perm(f"crm_merge.{name}") for name in any_of)


def require(user: User, *any_of: str) -> None:
    if not allowed(user, *any_of):
        raise PermissionDenied(ask_for(any_of[0]))


def ask_for(permission: str) -> str:
    """Return the sentence that tells a user which permission they lack."""
    sentence = _("Ask an administrator for permission to %(activity)s.")
    return sentence % {"activity": _ACTIVITIES[permission]}


def may_view_model(user: User, schema: Schema) -> bool:
    """Whether the user has Django's permission to view or to change the model."""
    meta = schema.model._meta
    names = (f"{meta.app_label}.{verb}_{meta.model_name}" for verb in ("view", "change"))
    return user is None or any(map(user.has_perm, names))


def is_limited(schema: Schema, user: User) -> bool:
    return user is not None and schema.visible_to is not None


def visible_records(schema: Schema, user: User) -> QuerySet[Any]:
    if user is None or schema.visible_to is None:
        return schema.model._default_manager.all()
    return schema.visible_to(user).using(DEFAULT_DB_ALIAS)


def unseen(schema: Schema, user: User, pks: Collection[Any]) -> set[Any]:
    """Return the keys whose records do not exist or are hidden from the user."""
    if not is_limited(schema, user):
        return set()
    return set(pks) - reads.present(visible_records(schema, user), pks)


def unseen_records(
    user: User, records: Collection[journal.CurrentRecord]
) -> set[journal.CurrentRecord]:
    """Like `unseen()`, for records of any models."""
    return {
        journal.CurrentRecord(schema, pk)
        for schema in {record.schema for record in records}
        for pk in unseen(schema, user, {r.pk for r in records if r.schema is schema})
    }


def require_visible(schema: Schema, user: User, pks: Collection[Any]) -> None:
    """Raise PermissionDenied unless the user may see all these records.

    A merged or converted record counts as the one it became, so a repeated request is not denied.
    """
    hidden = unseen(schema, user, pks)
    forwards = journal.current_records(schema, hidden) if hidden else {}
    if hidden - forwards.keys() or unseen_records(user, forwards.values()):
        raise PermissionDenied(_("Some of these records do not exist, or you may not see them."))


def require_set(user: User, duplicate_set: DuplicateSet) -> None:
    schema = duplicate_set.schema
    if (
        is_limited(schema, user)
        and not visible_sets(user, schema).filter(pk=duplicate_set.pk).exists()
    ):
        raise PermissionDenied(_("You may not see all the records of this set."))


def require_run(user: User, run: Run) -> None:
    limited = is_limited(run.schema, user) or (run.takes_matches and user is not None)
    if limited and not visible_runs(user, run.schema).filter(pk=run.pk).exists():
        raise PermissionDenied(_("You may not see all the records of this run."))


def visible_sets(
    user: User, schema: Schema | None = None, *, only: int | None = None
) -> QuerySet[DuplicateSet]:
    """A set is visible if all its members are; once merged, if the record that it became is."""
    schema = schema or _schema_of(DuplicateSet, only)
    return DuplicateSet.objects.filter(_for_each_model(user, schema, _sees_set))


def visible_matches(user: User, schema: Schema | None = None) -> QuerySet[CrossMatch]:
    """A match is visible if both its records are; once converted, if the one that is left is.

    `schema` is the model whose records are converted or linked.
    """
    either = Q(pk__in=[])
    for match in _model_matches(schema):
        either |= _about(match) & _sees_match(match, user)
    return CrossMatch.objects.filter(either)


def _model_matches(source: Schema | None) -> list[ModelMatch]:
    return list(source.matches if source else model_matches())


def _about(match: ModelMatch, path: str = "") -> Q:
    types = {"content_type": match.source, "match_content_type": match.target}
    return Q(**{path + name: schema.content_type for name, schema in types.items()})


def _sees_match(match: ModelMatch, user: User, path: str = "") -> Q:
    seen = Q()
    if is_limited(match.source, user):
        converted = Q(**{f"{path}state": CrossMatch.State.CONVERTED})
        seen &= converted | _sees(match.source, user, "key", path)
    if is_limited(match.target, user):
        seen &= _sees(match.target, user, "match_key", path)
    return seen


def visible_merges(
    user: User, schema: Schema | None = None, *, only: int | None = None
) -> QuerySet[Merge]:
    """A merge is visible if the record that it led to is; once undone, if all its records are."""
    schema = schema or _schema_of(Merge, only)

    def condition(schema: Schema, user: User) -> Q:
        return _sees(schema, user, "living_key")

    merges = Merge.objects.filter(_for_each_model(user, schema, condition))
    # The records of an undone conversion are of another model.
    for own in schemas():
        if is_limited(own, user) and (schema in (None, own) or schema in own.converts_into):
            records = MergedRecord.objects.filter(
                merge=OuterRef("pk"), content_type=own.content_type
            )
            all_seen = ~Exists(records.filter(~_sees(own, user, "key")))
            merges = merges.filter(Q(undone_at=None) | Q(all_seen))
    return merges


def visible_runs(
    user: User, schema: Schema | None = None, *, only: int | None = None
) -> QuerySet[Run]:
    """A run is visible to who started it, and to anyone who may see all that it touched."""
    schema = schema or _schema_of(Run, only)

    def condition(schema: Schema, user: User) -> Q:
        run, unseen_key = OuterRef("pk"), ~_sees(schema, user, "key")
        unmerged = Member.objects.exclude(duplicate_set__state=DuplicateSet.State.MERGED)
        hidden: list[QuerySet[Any]] = [
            Merge.objects.filter(~_sees(schema, user, "living_key"), run=run),
            unmerged.filter(unseen_key, duplicate_set__run=run),
            unmerged.filter(unseen_key, duplicate_set__entries__run=run),
            RunEntry.objects.filter(run=run, duplicate_set=None),
        ]
        return _sees_run(user, hidden)

    either = Q(action=Merge.Kind.MERGE) & _for_each_model(user, schema, condition)
    for match in _model_matches(schema):
        about, run = _about(match) & Q(action=match.action), OuterRef("pk")
        if seen := _sees_match(match, user):
            hidden: list[QuerySet[Any]] = [
                CrossMatch.objects.filter(~seen, run=run),
                RunEntry.objects.filter(~_sees_match(match, user, "match__"), run=run),
            ]
            about &= _sees_run(user, hidden)
        either |= about
    return Run.objects.filter(either)


def _sees_run(user: User, hidden: list[QuerySet[Any]]) -> Q:
    # A run that has no sets yet could be anyone's.
    known = Q() if getattr(user, "is_superuser", False) else Q(enrolled=True, total__gt=0)
    return Q(user=user.pk, user__isnull=False) | Q(known, *(~Exists(rows) for rows in hidden))


def visible_clean_ups(user: User) -> QuerySet[CleanUp]:
    """If one of its models has `visible_to`, a clean-up is for its own user and superusers."""
    hidden = Q(pk__in=[])
    for schema in () if getattr(user, "is_superuser", False) else schemas():
        if is_limited(schema, user):
            hidden |= with_model(schema) & ~Q(user=user.pk, user__isnull=False)
    return CleanUp.objects.exclude(hidden)


def with_model(schema: Schema) -> Q:
    """Match the clean-ups that cover this model."""
    return Q(planned_steps__icontains=f'"{schema.label.lower()}"')


def require_clean_up(user: User, clean_up: CleanUp) -> None:
    if not visible_clean_ups(user).filter(pk=clean_up.pk).exists():
        raise PermissionDenied(_("You may not see all the records of this clean-up."))


def require_undo_clean_up(user: User, clean_up: CleanUp) -> None:
    require(user, "undo")
    require(user, "merge_in_bulk")
    require_clean_up(user, clean_up)


def visible_entries(user: User, schema: Schema | None = None) -> QuerySet[RunEntry]:
    """An entry without a set holds nothing but the keys that its run was given."""

    def condition(schema: Schema, user: User) -> Q:
        given = Q(duplicate_set=None, run__user=user.pk, run__user__isnull=False)
        return given | Q(duplicate_set__isnull=False) & _sees_set(schema, user, "duplicate_set__")

    either = Q(match=None) & _for_each_model(user, schema, condition, "run__content_type")
    for match in _model_matches(schema):
        either |= _about(match, "run__") & _sees_match(match, user, "match__")
    return RunEntry.objects.filter(either)


def visible_spot_checks(user: User, schema: Schema | None = None) -> QuerySet[SpotCheck]:
    """A spot check counts the sets that its author saw. Under `visible_to`, it is theirs alone."""
    own = _for_each_model(user, schema, lambda _schema, user: Q(user=user.pk, user__isnull=False))
    return SpotCheck.objects.filter(own)


def scan_as_seen_by(user: User, scan: Scan) -> Scan:
    """A scan's totals count every record. Under `visible_to`, they are None but for superusers."""
    counted = (scan.schema, *matched_models(scan.schema))
    if getattr(user, "is_superuser", False) or not any(is_limited(s, user) for s in counted):
        return scan
    vars(seen := copy(scan)).update(dict.fromkeys(Scan.TOTALS))
    return seen


def _schema_of(model: type[DuplicateSet | Merge | Run], pk: int | None) -> Schema | None:
    """Return the model that the `only` wanted row is about, to spare other models' conditions."""
    if pk is None or not any(schema.visible_to for schema in schemas()):
        return None
    type_id = model.objects.filter(pk=pk).values_list("content_type", flat=True).first()
    return next((schema for schema in schemas() if schema.content_type.pk == type_id), None)


def _for_each_model(
    user: User,
    only: Schema | None,
    condition: Callable[[Schema, User], Q],
    type_field: str = "content_type",
) -> Q:
    """Match rows about any registered model, or `only` one. `condition` applies `visible_to`."""
    either = Q(pk__in=[])
    for schema in [only] if only else schemas():
        about = Q(**{type_field: schema.content_type})
        either |= about & condition(schema, user) if is_limited(schema, user) else about
    return either


def _sees_set(schema: Schema, user: User, path: str = "") -> Q:
    """Each subquery is outside any OR, so that PostgreSQL can join it and need not repeat it."""
    merged, state = DuplicateSet.State.MERGED, f"{path}state"
    is_merged = Q(Exact(ExpressionWrapper(OuterRef(state), models.TextField()), merged.value))
    members = Member.objects.filter(~is_merged, duplicate_set=OuterRef(f"{path}pk"))
    merges = Merge.objects.filter(is_merged, pk=OuterRef(f"{path}merge"))
    return Q(
        ~Exists(members.filter(~_sees(schema, user, "key"))),
        ~Exists(merges.filter(~_sees(schema, user, "living_key"))),
        ~Q(**{state: merged, f"{path}merge": None}),
    )


def _sees(schema: Schema, user: User, column: str, path: str = "") -> Q:
    """Whether the text key in a column of one of our tables names a record that the user sees.

    The conditions above use this directly rather than each other, because SQLite's parser
    overflows on deeply nested subqueries.
    """
    return key_among(schema, visible_records(schema, user), column, path)


def key_among(schema: Schema, records: QuerySet[Any], column: str, path: str = "") -> Q:
    """Whether the text key in a column of one of our tables names one of these records."""
    records = records.order_by()
    if (pk := outer_pk(schema, column, path)) is None:
        keys = schema.table.keys(records.values_list("pk", flat=True))
        return Q(**{f"{path}{column}__in": keys})
    return Q(Exists(records.filter(pk=pk)))


def outer_pk(schema: Schema, column: str, path: str = "") -> Case | None:
    """Cast the outer query's text key to a primary key, if the database can convert it."""
    pk = None if schema.table.composite else stored_as(schema.table.pk_fields[0])
    text: Any = OuterRef(path + column)
    kind: Any
    if isinstance(pk, models.IntegerField):
        kind = models.BigIntegerField()
    elif isinstance(pk, models.CharField | models.TextField):
        kind = models.TextField()
    elif isinstance(pk, models.UUIDField):
        kind = models.UUIDField()
        if not connection.features.has_native_uuid_field:
            text = Replace(text, Value("-"), Value(""), output_field=models.TextField())
    else:
        return None
    # The CASE keeps PostgreSQL from casting another model's keys, which would be an error.
    type_column = "match_content_type_id" if column == "match_key" else "content_type_id"
    type_id = ExpressionWrapper(OuterRef(path + type_column), models.IntegerField())
    ours = When(Exact(type_id, schema.content_type.pk), then=Cast(text, kind))
    return Case(ours, output_field=kind)


def permissions_to_undo(run: Run) -> tuple[str, ...]:
    """Return every permission needed to undo this run. A reviewed set counts as one merge."""
    return ("undo",) if run.kind == Run.Kind.REVIEW else ("undo", "merge_in_bulk")


def may_undo_run(user: User, run: Run) -> bool:
    return all(allowed(user, permission) for permission in permissions_to_undo(run))


def require_undo_run(user: User, run: Run) -> None:
    """Raise PermissionDenied unless the user may see this run and undo it."""
    for permission in permissions_to_undo(run):
        require(user, permission)
    require_run(user, run)
