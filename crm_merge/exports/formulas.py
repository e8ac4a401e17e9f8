"""Keeping text from running as a formula when a spreadsheet opens a CSV file."""

import re

# Text that already starts with apostrophes is guarded too, so that `unguard` is exact.
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@＝＋－＠])")


def guard(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
