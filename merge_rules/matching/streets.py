"""Street addresses: the building, and the flat or suite in it."""

import re

from merge_rules.text import word_map, word_set, words

_ABBREVIATIONS = word_map("""
    st:street,str,strasse,saint ave:avenue,av,avenida,avda rd:road dr:drive ln:lane ct:court
    blvd:boulevard,bd pl:place sq:square ter:terrace cir:circle cres:crescent hwy:highway wy:way
    pkwy:parkway trl:trail cl:close n:north s:south e:east w:west ne:northeast nw:northwest
    se:southeast sw:southwest mt:mount ft:fort 1st:first 2nd:second 3rd:third 4th:fourth 5th:fifth
    6th:sixth 7th:seventh 8th:eighth 9th:ninth 10th:tenth ul:ulica,ulitsa c:calle r:rue,rua
""")
_UNIT_WORDS = word_set("""
    apartment apt apto appt app suite ste unit flat floor fl room rm whg wohnung piso depto dpto
    kv lok bus
""")
_FILLERS = _UNIT_WORDS | word_set("number no nr")
_UNIT = re.compile(
    rf"(?:\b(?:{'|'.join(sorted(_UNIT_WORDS))})\b\.?\s*(?:no\b\.?)?\s*#?|(?<=\w[ ,])\s*#)"
    r"\s*([a-z]?-?\d+(?:-?[a-z])?|[a-z])\b"
    r"|\b(\d+)(?:st|nd|rd|th) (?:floor|fl)\b"
    r"|^(\d+[a-z]?)\s*/\s*(?=\d+ [a-z]{2})"
    r"|(?<=\d)\s*/\s*(\d+[a-z]?)$"
    r"|(?<=\d),\s*(\d+\s?[ºª°]\s?\w{0,3})"
)
_ONLY_A_UNIT = re.compile(r"#?\s*([a-z]?-?\d{1,4}(?:[ -]?[a-z])?|[a-z])")
_MAY_HAVE_A_UNIT = re.compile(r"[#/ºª°]")


def place(value: str) -> str:
    """An address line or a town as one word, with the usual abbreviations."""
    return _abbreviated(words(value.lower().replace("ß", "ss").replace("strasse", "str")))


def _abbreviated(parts: list[str]) -> str:
    # Some countries write the house number last.
    if len(parts) > 1 and parts[-1][0].isdigit() and not parts[0][0].isdigit():
        parts = [parts[-1], *parts[:-1]]
    return "".join([_ABBREVIATIONS.get(part, part) for part in parts if part not in _FILLERS])


def street(value: str) -> tuple[str, str]:
    """The street and house number, and apart from them the number of the flat or suite."""
    text = value.lower().replace("ß", "ss").replace("strasse", "str")
    parts = words(text)
    if _UNIT_WORDS.isdisjoint(parts) and not _MAY_HAVE_A_UNIT.search(text):
        return _abbreviated(parts), ""
    rest = _UNIT.sub(" ", text)
    # In "Calle 5 #12-30" and "Main St #12", the number may be the house's.
    if not any(map(str.isdigit, rest)):
        return _abbreviated(parts), ""
    return place(rest), _unit_in(text)


def unit(value: str) -> tuple[str, str]:
    """A second address line, and the number of the flat or suite in it."""
    text = value.lower()
    alone = _ONLY_A_UNIT.fullmatch(text)
    return place(text), "".join(words(alone[1])) if alone else _unit_in(text)


def _unit_in(text: str) -> str:
    return "".join(words(" ".join(found[found.lastindex or 0] for found in _UNIT.finditer(text))))
