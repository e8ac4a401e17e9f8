from datetime import date

import numpy as np
import pytest

from merge_rules.matching import FieldRule, MatchRules, RecordTable, normalise, table


def read(kind, values):
    rules = MatchRules(fields=(FieldRule(field="field", kind=kind),))
    found = RecordTable(rules, [(None, value) for value in values])
    column, everything = next(iter(found.columns.values()))[0], np.arange(len(values))
    return column.texts_of(everything).tolist(), column.details_of(everything).tolist()


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        ([1, 1.0, True, 0, None], ["1", "1.0", "true", "0", ""]),
        ([["a"], {"b": 1}, "", " x "], ["['a']", "{'b': 1}", "", "x"]),
        ([date(1980, 2, 3), None, "1980-02-03"], ["1980-02-03", "", "1980-02-03"]),
        ([None, None], ["", ""]),
    ],
)
def test_a_value_of_any_type_is_read_as_its_text(values, texts):
    assert read("value", values)[0] == texts


def test_details_stay_with_their_rows_across_chunks(monkeypatch):
    monkeypatch.setattr(table, "_CHUNK", 2)
    phones = [None, "", "212 555 0134", "+1 212 555 0134", "212 555 0134", None, "2125550134 x7"]

    assert read("phone", phones)[1] == [None] * 3 + [("1", "", ""), None, None, ("", "7", "")]


@pytest.mark.parametrize(
    "number", ["(212) 555-0134", "+1 212.555.0134", "212-555-5555", "9876543210"]
)
def test_the_quick_way_to_read_a_usual_phone_number_agrees_with_the_general_one(number):
    assert normalise.phone(number) == normalise.phone(f"tel: {number}")
