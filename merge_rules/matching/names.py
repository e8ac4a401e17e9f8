"""People's names: finding their parts wherever they were typed, and nicknames."""

import re
from functools import cache, lru_cache

from nicknames import NickNamer

from merge_rules.matching.normalise import PLACEHOLDERS, vocabulary, words

_HONORIFICS = vocabulary("""
    mr mrs ms miss mx dr prof professor sir dame rev reverend hon capt herr frau mme mlle sra srta
""")
_CREDENTIALS = vocabulary("phd md dds esq mba cpa rn pmp cfa dvm")
_PARTICLES = vocabulary("van von der den de del della di da das dos du la le el al bin ibn ter st")
_GENERATIONS = {
    "jr": "jr", "jnr": "jr", "junior": "jr", "ii": "jr", "2nd": "jr",
    "sr": "sr", "snr": "sr", "senior": "sr",
    "iii": "iii", "3rd": "iii", "iv": "iv", "4th": "iv",
}  # fmt: skip
# "Na" and "Null" are family names, and "Nan" and "Nil" are given names.
_NO_NAME = (PLACEHOLDERS | {"fnu", "lnu", "firstname", "lastname"}) - {"na", "null", "nan", "nil"}
_UNSPACED = re.compile(r"[\u4e00-\u9fff\uac00-\ud7a3]{2,3}")
_ASIDE = re.compile(r'\([^()]*\)|"[^"]*"')

Words = tuple[str, ...]


@cache
def nicknames() -> dict[str, frozenset[str]]:
    """Each known given name, with its nicknames and the names that it is short for."""
    namer = NickNamer()
    known = {*namer.nickname_lookup, *namer.canonical_lookup}
    return {n: frozenset(namer.nicknames_of(n) | namer.canonicals_of(n)) for n in known}


@cache
def nickname_pairs() -> frozenset[tuple[str, str]]:
    return frozenset((name, other) for name, others in nicknames().items() for other in others)


@lru_cache(maxsize=2**16)
def _parts(text: str, keep: int = 0) -> tuple[Words, str]:
    """The words of a name without its titles, and its generation.

    The last `keep` words are never titles: Herr and Hon are family names too.
    """
    if "@" in text or text.lower() in ("n/a", "n.a.", "#n/a") or text == "NULL":
        return (), ""
    parts = words((_ASIDE.sub(" ", text).strip() or text).replace("-", ""))
    if "".join(parts) in _NO_NAME:
        return (), ""
    while len(parts) > keep and parts[0] in _HONORIFICS:
        del parts[0]
    generation = ""
    while len(parts) > 1 and (parts[-1] in _GENERATIONS or parts[-1] in _CREDENTIALS):
        generation = _GENERATIONS.get(parts.pop(), generation)
    return tuple(parts), generation


def _split(whole: str) -> tuple[Words, Words, Words]:
    """Given, middle and family words of a name that was typed into one field."""
    if _UNSPACED.fullmatch(whole):
        return _parts(whole[1:])[0], (), _parts(whole[0])[0]
    before, _, after = whole.partition(",")
    rest = _parts(after)[0]
    if rest and rest[0] not in _GENERATIONS and rest[0] not in _CREDENTIALS:
        return rest[:1], rest[1:], _parts(before)[0]
    parts = _parts(whole)[0]
    if len(parts) == 1 and words(whole)[0] in _HONORIFICS:
        return (), (), parts
    start = max(len(parts) - 1, 1)
    while start > 1 and parts[start - 1] in _PARTICLES:
        start -= 1
    return parts[:1], parts[1:start], parts[start:]


def _is_whole_name(last: str, parts: Words) -> bool:
    if len(parts) > 1 and (parts[0] in nicknames() or "," in last):
        return True
    return bool(_UNSPACED.fullmatch(last))


def parse(first: str, middle: str, last: str, full: str, suffix: str) -> tuple[str, str, str, str]:
    """The given name, middle name, family name and generation, each as one bare word."""
    given, after_first = _parts(first)
    family, after_last = _parts(last, 1)
    inner = _parts(middle)[0]
    generation = after_last or after_first
    whole = ""
    if not given and not family:
        whole, generation = full, _parts(full)[1]
    elif not family and (len(given) > 1 or not first.isascii()):
        whole = first
    elif not given and _is_whole_name(last, family):
        whole = last
    if whole:
        given, found, family = _split(whole)
        inner = inner or found
    if len(given) > 1 and len(given[-1]) == 1:
        given, inner = given[:-1], inner or given[-1:]
    if suffix:
        generation = next((_GENERATIONS[w] for w in words(suffix) if w in _GENERATIONS), generation)
    return "".join(given), inner[0] if inner else "", "".join(family), generation
