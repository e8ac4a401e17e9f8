"""Reading the JSON shapes of a document, with errors that say where and how to fix them."""

import reprlib
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NoReturn

from .wording.phrases import Phrases
from .wording.problems import did_you_mean


class InvalidRules(ValueError):
    """A rule document that cannot be used. The message names the rule and the fix."""


class Place:
    """A part of the document, by the name that errors give it."""

    def __init__(self, name: str) -> None:
        self.name = name

    def within(self, part: str) -> "Place":
        return Place(f"{self.name}, {part}")

    def refuse(self, reason: str) -> NoReturn:
        raise InvalidRules(f"{self.name}: {reason}")

    def expected(self, what: str, shape: str, found: object) -> NoReturn:
        self.refuse(f"{what} must be {shape}, not {reprlib.repr(found)}.")

    def mapping(self, found: object, what: str, example: str) -> Mapping[str, Any]:
        if not isinstance(found, Mapping):
            self.expected(what, f"an object such as {example}", found)
        return found

    def sequence(self, found: object, what: str, *, needed: bool = False) -> Sequence[Any]:
        if not isinstance(found, (list, tuple)):
            self.expected(what, "a list in [square brackets]", found)
        if needed and not found:
            self.refuse(f"{what} is empty. List at least one entry.")
        return found

    def text(self, found: object, what: str) -> str:
        if not isinstance(found, str) or not found:
            self.expected(what, "text of at least one character", found)
        return found

    def field(self, found: object, what: str) -> str:
        if not isinstance(found, str) or not found.strip():
            self.expected(what, "the name of a field", found)
        return found

    def flag(self, source: Mapping[str, Any], key: str, default: bool) -> bool:
        found = source.get(key, default)
        if not isinstance(found, bool):
            self.expected(f'"{key}"', "true or false", found)
        return found

    def word(self, found: object, what: str, known: Collection[str]) -> str:
        if not isinstance(found, str) or found not in known:
            listed = f"Use one of: {', '.join(known)}." if known else "None is defined."
            suggestion = did_you_mean(found, known, Phrases())
            self.refuse(f"unknown {what} {reprlib.repr(found)}. {suggestion}{listed}")
        return found

    def keys(self, source: Mapping[str, Any], known: Collection[str]) -> None:
        for key in source:
            self.word(key, "key", known)

    def required(self, source: Mapping[str, Any], key: str, hint: str) -> Any:
        if key not in source:
            self.refuse(f'"{key}" is missing. Add {hint}.')
        return source[key]
