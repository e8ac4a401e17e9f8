import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from merge_rules.names import split_name

PARTS = ("salutation", "first_name", "middle_name", "last_name", "suffix")


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("Ana", "|Ana|||"),
        ("Mrs. Quill", "Mrs.|||Quill|"),
        ("Prof. Dr. Ana M. de Lisle Jr.", "Prof. Dr.|Ana|M.|de Lisle|Jr."),
        ("de Lisle, Ana M., PhD", "|Ana|M.|de Lisle|PhD"),
        ("Quill Jr, Tom", "|Tom||Quill|Jr"),
        ("Quill, Jr., Tom", "|Tom||Quill|Jr."),
        ("Ana Quill, CISSP, SHRM-CP", "|Ana||Quill|CISSP SHRM-CP"),
        ("Ana Quill, M.A.", "|Ana||Quill|M.A."),
        ("Ana Quill, MEd", "|Ana||Quill|MEd"),
        ("Quill, AM", "|AM||Quill|"),
        ("Ruiz Soto, ANA", "|ANA||Ruiz Soto|"),
        ("RUIZ SOTO, XIMENITA", "|XIMENITA||RUIZ SOTO|"),
        ("Yo-Yo Ma", "|Yo-Yo||Ma|"),
        ("Amartya Kumar Sen", "|Amartya|Kumar|Sen|"),
        ("Mr. and Mrs. Tom Quill", "Mr. and Mrs.|Tom||Quill|"),
        ("Tom & Ana Quill", "|Tom & Ana||Quill|"),
        ('Robert "Bob" Quill', '|Robert "Bob"||Quill|'),
        ("Ana Quill (née Holt)", "|Ana||Quill (née Holt)|"),
        ("Ana Quill geb. Holt", "|Ana||Quill geb. Holt|"),
        ("José Ortega y Gasset", "|José||Ortega y Gasset|"),
        ("João da Silva Filho", "|João||da Silva|Filho"),
        ("Ahmad bin Yusuf", "|Ahmad||bin Yusuf|"),
        ("山田 太郎", "|太郎||山田|"),
    ],
)
def test_a_name_is_split_into_its_parts(text, parts):
    found = split_name(text)

    assert "|".join(found.get(part, "") for part in PARTS) == parts


words = st.sampled_from(
    ["Dr.", "Ana", "de", "Quill", "Jr", "PMP", ",", "&", "née", "(x)", "y", "王"]
)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(words, max_size=7))
def test_no_word_is_lost(typed):
    kept = " ".join(split_name(" ".join(typed)).values()).replace(",", "").split()

    assert sorted(kept) == sorted(word for word in typed if word != ",")
