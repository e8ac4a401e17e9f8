"""The pages for contributors describe the code as it is."""

import re

import pytest

from tests.services import ROOT

# A page gives paths from the checkout, or from the package that its section is about.
FOLDERS = {
    "architecture.md": ["", "crm_merge"],
    "development.md": [""],
    "extending.md": [
        *("", "crm_merge/libraries"),
        *("merge_rules/survivorship", "merge_rules/matching"),
    ],
}


def manual(page):
    return (ROOT / "docs" / page).read_text(encoding="utf-8")


@pytest.mark.parametrize("page", FOLDERS)
def test_the_files_that_a_page_names_exist(page):
    paths = set(re.findall(r"`(\w[\w/]*(?:\.py|/))`", manual(page)))

    missing = {p for p in paths if not any((ROOT / f / p).exists() for f in FOLDERS[page])}

    assert paths
    assert missing == set()


def test_every_private_name_of_another_library_is_listed():
    files = [*(ROOT / "crm_merge").rglob("*.py"), *(ROOT / "merge_rules").rglob("*.py")]
    source = "\n".join(file.read_text(encoding="utf-8") for file in files)
    used = set(re.findall(r"\.(_[a-z]\w*)", source))
    ours = set(re.findall(r"(?:def |self\.(?=\w+(?:, self\.\w+)*(?: =|:)))(_\w+)", source))
    inherited = set(re.findall(r"super\(\)\.(_[a-z]\w*)", source))
    named_tuple = {"_asdict", "_make", "_replace"}

    private = (used - ours | inherited) - named_tuple

    assert "_do_update" in private
    assert private - set(re.findall(r"\w+", manual("architecture.md"))) == set()
