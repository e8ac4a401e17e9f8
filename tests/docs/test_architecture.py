"""The pages for contributors describe the code as it is."""

import ast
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
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_bytes()))]
    attributes = [n for n in nodes if isinstance(n, ast.Attribute) and re.match("_[a-z]", n.attr)]
    ours = {n.name for n in nodes if isinstance(n, ast.FunctionDef)}
    ours |= {n.attr for n in attributes if ast.unparse(n.value) in ("self", "cls")}
    ours |= {"_asdict", "_make", "_replace"}  # Public methods of a NamedTuple.
    overridden = {n.attr for n in attributes if ast.unparse(n.value) == "super()"}

    private = {n.attr for n in attributes} - ours | overridden

    assert "_do_update" in private
    assert private - set(re.findall(r"\w+", manual("architecture.md"))) == set()
