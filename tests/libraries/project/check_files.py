import os
from datetime import timedelta

import pytest
from django.core.files.base import ContentFile
from django.db import transaction
from django.utils import timezone
from safedelete import HARD_DELETE

from crm_merge import actions
from crm_merge.models import Merge
from crm_merge.retention.erasure import expire_snapshots
from tests.libraries.project import models as m
from tests.libraries.project.tools import fresh, merge, pair

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def stored(settings, tmp_path):
    settings.MEDIA_ROOT = tmp_path
    return lambda: " ".join(sorted(os.listdir(tmp_path)))


@pytest.fixture
def commit(django_capture_on_commit_callbacks):
    def commit(action, *arguments, **options):
        with django_capture_on_commit_callbacks(execute=True):
            return action(*arguments, **options)

    return commit


def file(name):
    return ContentFile(name.encode(), name)


def expire():
    Merge.objects.update(merged_at=timezone.now() - timedelta(days=365))
    expire_snapshots()


def test_an_inherited_file_outlives_the_snapshot(commit, stored):
    a, b = pair(m.Contract, second={"scan": file("b")})
    commit(merge, a, b)
    commit(expire)
    assert (fresh(a).scan.read(), stored()) == (b"b", "b")
    commit(fresh(a).delete)
    assert stored() == ""


@pytest.mark.parametrize("picked", [False, True])
def test_undo_finds_both_files(commit, stored, picked):
    a, b = pair(m.Contract, {"scan": file("a")}, {"scan": file("b")})
    done = commit(merge, a, b, overrides={"scan": {"from": b.pk}} if picked else {})
    m.Contract.objects.update(name="Edited, so that the undo saves it")
    commit(actions.undo, done)
    assert (fresh(a).scan.name, fresh(b).scan.name, stored()) == ("a", "b", "a b")
    commit(fresh(b).delete)
    assert stored() == "a"


def test_a_file_replaced_after_the_merge_is_kept_for_the_undo(commit):
    a, b = pair(m.Contract, second={"scan": file("b")})
    done = commit(merge, a, b)
    commit(fresh(a).scan.save, "new", file("new"))
    commit(actions.undo, done)
    assert (fresh(a).scan.read(), fresh(b).scan.read()) == (b"new", b"b")


@pytest.mark.parametrize("end", ["expire", "erase", "delete"])
def test_the_deletion_is_carried_out_when_the_snapshot_goes(commit, stored, end):
    a, b = pair(m.Contract, {"scan": file("a")}, {"scan": file("b")})
    for record in (a, b):
        m.Annex.objects.create(contract=record, scan=file(f"{record.scan}2"))
    commit(merge, a, b, collisions={"annex": "keep_survivor"})
    assert stored() == "a a2 b b2"
    ends = {"expire": expire, "erase": lambda: actions.erase(m.Contract, b.pk)}
    commit(ends.get(end, fresh(a).delete))
    assert stored() == ("" if end == "delete" else "a a2")


def tidy_pair():
    return pair(m.Tidy, second={name: file(name) for name in ("photo", "late", "remote")})


def test_a_hosts_own_delete_removes_no_file(commit, stored):
    a, b = tidy_pair()
    commit(merge, a, b)
    a = fresh(a)
    assert (a.photo.read(), a.late.read(), a.remote.read()) == (b"photo", b"late", b"remote")
    assert stored() == "late photo"


def test_a_merge_that_is_rolled_back_leaves_the_files_as_they_were(stored):
    a, b = tidy_pair()
    with transaction.atomic():
        merge(a, b)
        transaction.set_rollback(True)
    assert stored() == "late photo"


def test_a_file_that_nobody_asked_to_delete_stays(commit, stored):
    a, b = pair(m.Safe, {"photo": file("a")}, {"photo": file("b")})
    commit(merge, a, b)
    commit(expire)
    assert stored() == "a b"


def test_purging_a_flagged_loser_leaves_the_file_that_the_survivor_took(commit, stored):
    a, b = pair(m.Safe, second={"photo": file("b")})
    commit(merge, a, b)
    commit(expire)
    commit(fresh(b).delete, force_policy=HARD_DELETE)
    assert stored() == "b"
