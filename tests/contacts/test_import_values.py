"""Cells become typed values, and unknown columns become typed custom fields."""

from datetime import UTC, date, datetime

import pytest

from crm_merge.contacts.models import Contact, CustomField

pytestmark = pytest.mark.sqlite_in_ci


def column(header, *cells):
    return "\n".join([f"first_name;{header}", *(f"Ann;{cell}" for cell in cells)])


def stored(name):
    return list(Contact.objects.order_by("pk").values_list(name, flat=True))


@pytest.mark.parametrize(
    ("field", "cell", "value"),
    [
        ("email", "not an address", "not an address"),
        ("phone", "ask at reception", "ask at reception"),
        ("postal_code", "02139", "02139"),
        ("last_name", "Null", "Null"),
        ("email_opt_out", "YES", True),
        ("email_opt_out", "0", False),
        ("is_active", "", True),
        ("is_active", "no", False),
        ("behavior_score", "0", 0),
        ("behavior_score", "12.0", 12),
        ("behavior_score", "1 200", 1200),
        ("behavior_score", "n/a", None),
        ("latitude", "48.137", 48.137),
        ("latitude", "−33,8688", -33.8688),
        ("birthdate", "1980-03-04", date(1980, 3, 4)),
        ("birthdate", "1980/3/4 00:00", date(1980, 3, 4)),
        ("birthdate", "19800304", date(1980, 3, 4)),
        ("birthdate", "25/03/80", date(1980, 3, 25)),
        ("birthdate", "4 Mar 1980", date(1980, 3, 4)),
        ("birthdate", "March 4, 1980", date(1980, 3, 4)),
        ("created_at", "2020-03-04T10:15:00.5+05:30", datetime(2020, 3, 4, 4, 45, 0, 500000, UTC)),
        ("created_at", "3/24/2020 2:15 PM", datetime(2020, 3, 24, 14, 15, tzinfo=UTC)),
        ("updated_at", "2020-03-04 9:15", datetime(2020, 3, 4, 9, 15, tzinfo=UTC)),
    ],
)
def test_a_cell_is_read_as_its_fields_type(load, field, cell, value):
    load(column(field, cell))

    assert stored(field) == [value]


@pytest.mark.parametrize(
    ("field", "cell", "cause"),
    [
        ("email_opt_out", "maybe", "is neither yes nor no"),
        ("behavior_score", "12.5", "is not a"),
        ("behavior_score", "9999999999", "is past the limit"),
        ("latitude", "91", "is out of range"),
        ("latitude", "inf", "is not a number"),
        ("birthdate", "1980-02-30", "is not a date"),
        ("birthdate", f"25/03/{date.today().year - 2001}", "could be in either of two centuries"),
        ("birthdate", "29305", "is not a date. If it is a spreadsheet's serial number"),
        ("birthdate", "1980-03-04 23:00", "has a time of day"),
        ("created_at", "0001-01-01T00:00+05:00", "is outside the years"),
    ],
)
def test_a_bad_cell_is_named_by_line_column_and_cause(refusal, field, cell, cause):
    assert f"Row 3 (Ann), column '{field}': '{cell}' {cause}" in refusal(column(field, "", cell))


def test_a_time_without_an_offset_is_in_the_projects_time_zone(load, settings):
    settings.TIME_ZONE = "Europe/Berlin"

    load(column("created_at", "2020-07-01 12:00"))

    assert stored("created_at") == [datetime(2020, 7, 1, 10, tzinfo=UTC)]


def test_a_row_with_no_modified_time_does_not_look_newer_than_its_creation(load):
    load(column("created_at", "2020-07-01"))

    assert stored("updated_at") == [datetime(2020, 7, 1, tzinfo=UTC)]


@pytest.mark.parametrize(("telling", "month"), [("25/12/1990", 4), ("12/25/1990", 3)])
def test_one_telling_date_settles_the_order_for_its_whole_column(load, telling, month):
    load(column("birthdate", "03/04/1980", telling))

    assert stored("birthdate")[0].month == month


@pytest.mark.parametrize(
    ("field", "cell", "option"),
    [
        ("birthdate", "03/04/1980", "--date-order"),
        ("renewal", "03/04/1980", "--date-order"),
        ("behavior_score", "1.000", "--decimal-mark"),
        ("revenue", "1,234", "--decimal-mark"),
    ],
)
def test_an_ambiguous_column_is_refused_naming_the_option(refusal, field, cell, option):
    assert option in refusal(column(field, cell))


def test_the_options_settle_ambiguous_columns(load):
    load("birthdate;behavior_score\n03/04/1980;1.000", date_order="dmy", decimal_mark=",")

    assert (stored("birthdate"), stored("behavior_score")) == ([date(1980, 4, 3)], [1000])


def test_dates_in_both_orders_are_refused(refusal):
    assert "is read day first" in refusal(column("birthdate", "25/12/1990", "12/25/1990"))


@pytest.mark.parametrize(
    ("cells", "type_", "values"),
    [
        (["3", "-12"], "integer", [3, -12]),
        (["3", "1.50"], "decimal", ["3", "1.50"]),
        (["1.234,5", "2"], "decimal", ["1234.5", "2"]),
        (["Yes", "no"], "boolean", [True, False]),
        (["2024-01-31", "25.12.2023"], "date", ["2024-01-31", "2023-12-25"]),
        (["2024-01-31T00:00Z"], "datetime", ["2024-01-31T00:00:00+00:00"]),
        (['["a", "b|c"]'], "list", [["a", "b|c"]]),
        (["12", "007"], "text", ["12", "007"]),
        (["123456789012345678"], "text", ["123456789012345678"]),
        (["+12025550101"], "text", ["+12025550101"]),
        (["12E3"], "text", ["12E3"]),
        (["10.100.200"], "text", ["10.100.200"]),
        (["01020304"], "text", ["01020304"]),
        (["3", "n/a"], "text", ["3", "n/a"]),
        (["2023-02-28", "2023-02-29"], "text", ["2023-02-28", "2023-02-29"]),
    ],
)
def test_an_unknown_column_gets_the_type_that_all_its_cells_have(load, cells, type_, values):
    load(column("extra", *cells))

    assert CustomField.objects.get().type == type_
    assert [custom["extra"] for custom in stored("custom")] == values


def test_a_column_named_like_an_id_stays_text(load):
    load(column("Account ID", "1234"))

    assert stored("custom") == [{"account_id": "1234"}]


def test_every_column_gets_a_field_of_its_own_whatever_its_header(load):
    load("external_id,Score %,Score #,2024,Größe,custom,id,\nx,a,b,c,d,e,f,g\n")

    names = ["score", "score_2", "field_2024", "grosse", "custom_2", "id_2", "column_8"]
    assert stored("custom") == [dict(zip(names, "abcdefg", strict=True))]


def test_a_later_file_finds_the_custom_field_by_its_label(load):
    load("email,Score %,Score #\na@example.com,1,2\n")

    load("email,SCORE #\nb@example.com,5\n", name="later.csv")

    assert stored("custom")[1] == {"score_2": 5}


def test_an_existing_custom_field_keeps_its_type(refusal):
    CustomField.objects.create(name="seats", label="Seats", type="integer")

    assert "Row 2 (Ann), column 'Seats': 'many' is not a number" in refusal(column("Seats", "many"))


def test_one_bad_row_far_down_leaves_nothing_behind(refusal):
    good = "".join(f"p{number},1980-01-01,x\n" for number in range(1200))

    assert "Row 1202" in refusal(f"external_id,birthdate,extra\n{good}last,soon,x\n")
    assert not CustomField.objects.exists()


def test_only_the_first_of_many_problems_are_listed(refusal):
    message = refusal(column("birthdate", *["soon"] * 500))

    assert "more than 20 problems" in message
    assert message.count("Row ") == 20
