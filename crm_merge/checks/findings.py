from collections.abc import Iterable
from difflib import get_close_matches

from django.core.checks import CheckMessage, Error, Warning

#: A check's id (such as "E001" or "W001"), its message, and a hint on how to fix it.
Finding = tuple[str, str, str]


def as_messages(findings: Iterable[Finding], about: object = None) -> list[CheckMessage]:
    return [
        (Error if code[0] == "E" else Warning)(message, hint=fix, obj=about, id=f"crm_merge.{code}")
        for code, message, fix in findings
    ]


def nearest(name: str, names: Iterable[str]) -> str:
    close = get_close_matches(name, names := sorted(names), n=1)
    return f"Did you mean “{close[0]}”?" if close else f"Choose from: {', '.join(names)}."
