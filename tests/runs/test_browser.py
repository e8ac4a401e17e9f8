"""The pages of runs in Chromium, with the test delivering a worker's messages."""

import os
from pathlib import Path

import pytest
from playwright.sync_api import expect

from crm_merge import actions
from crm_merge.models import Run
from crm_merge.schedules.models import Schedule
from tests.browser.tools import faults_of
from tests.host.models import Customer
from tests.host.tools import PERMISSIONS, dump, make_user
from tests.runs.tools import ago, failing, make_sets


@pytest.fixture
def ana(log_in, broker):
    log_in(user := make_user("ana", *PERMISSIONS, is_staff=True, email="ana@example.com"))
    return user


def assert_accessible(page, name, schemes=("light",)):
    for scheme in schemes:
        page.emulate_media(color_scheme=scheme)
        assert faults_of(page) == []
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{name}.png", full_page=True)


def press(page, name):
    page.get_by_role("button", name=name).or_(page.get_by_role("link", name=name)).click()


def test_a_run_is_started_followed_paused_retried_and_undone(page, ana, broker):
    make_sets(1, name="Poison"), make_sets(7), make_sets(2, confidence="likely")
    before = dump()
    page.goto("/dedupe/runs/?model=host.customer")
    press(page, "Merge in bulk")
    assert_accessible(page, "run-start")
    press(page, "Merge these sets")
    expect(page.get_by_text("Waiting for a worker")).to_be_visible()

    with failing():
        broker.deliver_one(), broker.deliver_one(), broker.deliver_one(), broker.deliver_one()
    expect(page.get_by_text("6 of 8 sets")).to_be_visible()
    expect(page.get_by_text("cannot take Poison").first).to_be_visible()
    press(page, "Pause")
    expect(page.get_by_text("Paused")).to_be_visible()
    assert_accessible(page, "run-paused", ("dark", "light"))
    press(page, "Resume")
    expect(page.get_by_role("button", name="Pause")).to_be_visible()
    broker.deliver_all()

    press(page, "Retry")
    expect(page.get_by_text("Waiting for a worker")).to_be_visible()
    broker.deliver_all()
    press(page, "Undo the run")
    assert_accessible(page, "run-undo")
    press(page, "Undo the run")
    expect(page.get_by_text("The whole run was undone")).to_be_visible()

    page.locator(".facts a").click()
    press(page, "Undo the run")
    press(page, "Undo the run")
    expect(page.get_by_text("0 of 7 merges")).to_be_visible()
    assert_accessible(page, "run-undoing")
    broker.deliver_all()
    expect(page.get_by_text("The whole run was undone")).to_be_visible()
    assert dump() == before

    actions.merge_all(Customer, dry_run=True)
    page.locator(".back").click()
    assert_accessible(page, "runs")


def test_the_notice_of_no_worker_comes_and_goes_by_itself(page, ana, broker):
    make_sets(6)
    run = actions.merge_all(Customer, background=True)
    page.goto(f"/dedupe/runs/{run.pk}/")
    notice = page.get_by_text("No worker is picking up")

    Run.objects.update(touched_at=ago(minutes=1))
    expect(notice).to_be_visible()
    assert_accessible(page, "run-no-worker")
    broker.deliver_one()

    expect(notice).to_be_hidden()


def test_a_new_schedule_is_in_the_admins_time_zone(page, ana):
    cdp = page.context.new_cdp_session(page)
    cdp.send("Emulation.setTimezoneOverride", {"timezoneId": "America/Chicago"})
    page.goto("/admin/crm_merge_schedules/schedule/add/")
    expect(page.locator("#id_weekday")).to_be_hidden()

    page.fill("#id_name", "Weekly")
    page.select_option("#id_content_type", label="Host | customer")
    page.select_option("#id_repeat", "weekly")
    page.select_option("#id_weekday", label="Sunday")
    page.check("#id_is_on")
    assert_accessible(page, "schedule")
    page.click("[name=_save]")

    expect(page.get_by_text("Every Sunday at 02:00, America/Chicago")).to_be_visible()
    assert Schedule.objects.get().next_run_at
    assert_accessible(page, "schedules")
