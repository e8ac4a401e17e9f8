"""What an import is asked to do, and how it ends."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from crm_merge.contacts.models import CustomField

PROBLEMS_SHOWN = 20


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    """What a file cannot say about itself. Each is worked out from the file when left empty."""

    source: str = ""
    set_column: str = ""
    encoding: str = ""
    date_order: str = ""
    decimal_mark: str = ""


@dataclass(slots=True, kw_only=True)
class Summary:
    source: str
    created: int = 0
    known: int = 0
    sets: int = 0
    largest_set: int = 0
    new_fields: list[CustomField] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Problem:
    line: int
    column: str
    cause: str

    def __str__(self) -> str:
        column = f", column {quoted(self.column)}" if self.column else ""
        return f"Line {self.line}{column}: {self.cause}"


class ImportRefused(Exception):
    """The file was not imported, and nothing was stored."""

    def __init__(self, message: str = "", problems: Sequence[Problem] = ()) -> None:
        super().__init__("\n".join([*filter(None, [message]), *map(str, problems)]))
        self.problems = list(problems)


class Problems:
    """Collects a file's problems, and gives up once there are more than a person would read."""

    def __init__(self) -> None:
        self._found: list[Problem] = []

    def __bool__(self) -> bool:
        return bool(self._found)

    def add(self, line: int, column: str, cause: str) -> None:
        if len(self._found) == PROBLEMS_SHOWN:
            message = f"The file has more than {PROBLEMS_SHOWN} problems. These are the first:"
            raise ImportRefused(message, self._found)
        self._found.append(Problem(line, column, cause))

    def raise_if_any(self) -> None:
        if self._found:
            raise ImportRefused(problems=self._found)


def quoted(text: str) -> str:
    """A cell as messages show it: short, and with no control character for a terminal to obey."""
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


def some_of(items: Sequence[object], shown: int = 5) -> str:
    more = f" and {len(items) - shown:,} more" if len(items) > shown else ""
    return ", ".join(map(str, items[:shown])) + more


def on_lines(lines: Sequence[int]) -> str:
    return f"{'line' if len(lines) == 1 else 'lines'} {some_of(lines)}"
