from datetime import datetime, time
from zoneinfo import ZoneInfo

import pytest

from crm_merge.schedules.models import Schedule


def times(after, count, zone="Europe/Berlin", **options):
    schedule = Schedule(time_zone=zone, **options)
    moment, found = datetime.fromisoformat(after).replace(tzinfo=ZoneInfo(zone)), []
    for _ in range(count):
        moment = schedule.next_after(moment)
        found.append(f"{moment.astimezone(ZoneInfo(zone)):%a %d %H:%M%z}")
    return found


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["Sat 09 02:00+0100", "Sun 10 02:00+0100"]),
        ({"at": time(18, 30)}, ["Fri 08 18:30+0100", "Sat 09 18:30+0100"]),
        ({"repeat": "weekdays"}, ["Mon 11 02:00+0100", "Tue 12 02:00+0100"]),
        ({"repeat": "weekly", "weekday": 4}, ["Fri 15 02:00+0100", "Fri 22 02:00+0100"]),
        ({"repeat": "monthly"}, ["Mon 01 02:00+0100", "Mon 01 02:00+0100"]),
        ({"repeat": "hourly", "at": time(2, 15)}, ["Fri 08 12:15+0100", "Fri 08 13:15+0100"]),
        ({"repeat": "hourly", "zone": "Asia/Kolkata"}, ["Fri 08 13:00+0530", "Fri 08 14:00+0530"]),
    ],
)
def test_the_next_times_are_those_of_the_schedules_zone(options, expected):
    assert times("2027-01-08 12:00", 2, **options) == expected


def test_a_time_that_the_clocks_skip_still_runs_that_night():
    assert times("2027-03-27 12:00", 2) == ["Sun 28 03:00+0200", "Mon 29 02:00+0200"]


def test_a_time_that_the_clocks_repeat_runs_once():
    assert times("2027-10-30 12:00", 2) == ["Sun 31 02:00+0200", "Mon 01 02:00+0100"]


def test_an_hourly_schedule_runs_in_both_repeated_hours():
    expected = ["Sun 31 02:00+0200", "Sun 31 02:00+0100", "Sun 31 03:00+0100"]
    assert times("2027-10-31 01:30", 3, repeat="hourly") == expected


def test_a_project_without_time_zones_gets_its_own_local_time(settings):
    settings.USE_TZ, settings.TIME_ZONE = False, "America/New_York"

    due = Schedule(time_zone="Europe/Berlin").next_after(datetime(2027, 1, 8, 12))

    assert due == datetime(2027, 1, 8, 20)
