import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from merge_rules.phones import is_valid_phone, line_type, read_phone, same_phone
from merge_rules.survivorship.contact_details import is_valid_email, phone_key


@pytest.mark.parametrize(
    ("one", "two"),
    [
        ("+1 (415) 555-0134", "415.555.0134"),
        ("011 44 20 7946 0958", "+44 (0)20 7946 0958"),
        ("0011 44 20 7946 0958", "020 7946 0958"),
        ("447400123456", "07400 123456"),
        ("447400123456", "+44 7400 123456"),
        ("011 2345 6789", "+91 11 2345 6789"),
        ("011 234 5678", "+39 011 234 5678"),
        ("0113 496 0123", "+44 113 496 0123"),
        ("8 (916) 123-45-67", "+7 916 123 45 67"),
        ("8 916 123 45 67", "7 916 123 45 67"),
        ("06 30 123 4567", "+36 30 123 4567"),
        ("+52 1 55 1234 5678", "+52 55 1234 5678"),
        ("044 55 1234 5678", "+52 55 1234 5678"),
        ("011 15 2345-6789", "+54 9 11 2345 6789"),
        ("+55 11 8765-4321", "+55 11 98765-4321"),
        ("0 21 11 98765-4321", "+55 11 98765-4321"),
        ("030 / 901820", "0049 30 901820"),
        ("٠٥٠١٢٣٤٥٦٧", "+966 50 123 4567"),
        ("０９０−１２３４−５６７８", "+81 90 1234 5678"),
        ("1-800-FLOWERS", "800 356 9377"),
        ("Tel: 415 555 0134, ext. 12", "tel:+1-415-555-0134;ext=12"),
        ("01 23 45 67 89 poste 12", "+33 1 23 45 67 89 x12"),
        ("4155550134.0", "4.155550134E+9"),
    ],
)
def test_one_number_written_in_two_ways_is_the_same(one, two):
    assert same_phone(read_phone(one), read_phone(two))
    assert same_phone(read_phone(two), read_phone(one))
    assert len({phone_key(one), phone_key(two)}) == 1


@pytest.mark.parametrize(
    ("one", "two"),
    [
        ("+1 415 555 0134", "+44 415 555 0134"),
        ("415 555 0134", "555 0134"),
        ("415 555 0134 x12", "415 555 0134"),
        ("(11) 2345-6789", "(21) 2345-6789"),
        ("415 555 0134, 415 555 0199", "415 555 0134"),
        ("415 555 0134 / 415 555 0199", "415 555 0134"),
    ],
)
def test_merging_keeps_numbers_that_may_differ(one, two):
    assert phone_key(one) != phone_key(two)


@pytest.mark.parametrize("text", ["4.47700E+11", "4,477E+11", "4E+11", "ask at reception", "000"])
def test_a_rounded_number_or_a_remark_is_no_number(text):
    assert read_phone(text) is None
    assert not is_valid_phone(text)


@pytest.mark.parametrize(
    "text", ["011 234 5678", "0113 496 0123", "011-23456789", "011 98765-4321", "+39 011 234 5678"]
)
def test_a_national_number_may_start_with_011(text):
    assert is_valid_phone(text)


@pytest.mark.parametrize(
    ("text", "country", "expected"),
    [
        ("1-800-640-2000", "", "toll_free"),
        ("+1 888 640 2000", "", "toll_free"),
        ("0800 123 4567", "", "toll_free"),
        ("+44 345 496 0999", "", "toll_free"),
        ("(202) 771-0142", "US", ""),
        ("(202) 771-0142 x12", "", "fixed"),
        ("+44 7400 123456", "", "mobile"),
        ("07400 123456", "", ""),
        ("07400 123456", "United Kingdom", "mobile"),
        ("030 901820", "Deutschland", "fixed"),
        ("+39 347 123 4567", "", "mobile"),
        ("+39 02 1234 5678", "", "fixed"),
        ("888 640 2000", "India", "mobile"),
        ("no phone", "", ""),
    ],
)
def test_the_type_of_line_is_told_where_it_can_be_known(text, country, expected):
    assert line_type(text, country) == expected


@pytest.mark.parametrize("address", ["bo@crm.test", "bo@office.local", "bo@münchen.de"])
def test_an_email_is_valid_by_syntax_alone(address):
    assert is_valid_email(address)


texts = st.text("0123456789+ -()x/.E", max_size=30) | st.text(max_size=12)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(texts, texts)
def test_any_text_can_be_read_and_compared(one, two):
    assert (phone_key(one) == phone_key(two)) == (phone_key(two) == phone_key(one))
    assert line_type(one, "GB") in ("", "mobile", "fixed", "toll_free")
    assert not is_valid_phone(one) or read_phone(one)
