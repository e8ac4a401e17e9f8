"""People's names as matching compares them, from whichever fields they were typed into."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from merge_rules import names
from merge_rules.names import CONJUNCTIONS, FORMERLY, GENERATIONS, PARTICLES, TITLES, bare
from merge_rules.placeholders import is_placeholder
from merge_rules.text import joined, word_map, word_set, words
from merge_rules.word_lists import common_given_names

#: In place of a gender, for a record that names two people or a family.
COUPLE = "couple"

_GENDERS = word_map("""
    m:male,man,boy,mannlich,mann,homme,masculin,masculino,hombre,maschio,uomo,muzhskoy
    f:female,woman,girl,w,weiblich,frau,femme,feminin,femenino,feminino,mujer,femmina,donna,v,vrouw,k
""")
_ONLY_TITLES = TITLES.keys() - word_set("col ing sig hon pastor heer")
#: Salutations that are names or initials too, and so count only in a field for salutations.
_SALUTATIONS = word_map("""
    man:pan,bay,don,shri,sri,master,lord,encik,bapak,xiansheng,gn,gospodin
    female:pani,bayan,dona,shrimati,kumari,lady,puan,ibu,nushi,xiaojie,taitai,gzha,gospozha
""")
#: A generation that is written out, or remarked on in brackets.
_SPELT_OUT = re.compile(
    r"(?:\s+the (?:(younger|second)|(elder|first)|(third)|(fourth))"
    r"|\s+d(?:\.|er) ?(?:(j\.|jüngere)|(ä\.|ältere))"
    r"|\s*\((?:(son|sohn|h)|(father|dad|vater|p))\)|\s+(V))$",
    re.IGNORECASE,
)
_SPELT_GENERATIONS = ("jr", "sr", "iii", "iv", "jr", "sr", "jr", "sr", "v")
_NO_GENDER = word_set("u unknown prefernottosay declined 0")
_FAMILY = word_set("family familie famille familia famiglia fam household eheleute")
_HAN_OR_HANGUL = re.compile(r"[\u3400-\u9fff\uac00-\ud7a3]")
_UNSPACED = re.compile(
    r"(欧阳|歐陽|司马|司馬|诸葛|諸葛|上官|남궁|황보|선우|제갈|[\u3400-\u9fff\u3005]{2}(?=..$)|.)"
    r"([\u3400-\u9fff\uac00-\ud7a3]{1,2})"
)
#: Korean surnames whose customary spelling is not their transliteration.
_KOREAN = word_map(
    "lee:이 kim:김 park:박 choi:최 jung:정 kang:강 cho:조 yoon:윤 lim:임 oh:오 woo:우 shin:신"
)
_FORMER = re.compile(r"\(\s*(?:n[ée]e?|geb|geborene|formerly|fka|born)?\b[.:]?\s*([^()]+)\)", re.I)
# Arabic letters that are typed in several ways.
_ARABIC = str.maketrans("أإآةىیک", "اااهييك", "ـًٌٍَُِّْ")
_SOUNDS = str.maketrans("pqcgjxdzr", "bkkkkktsl", "aeiouyhwv")
_DIGRAPHS = re.compile(r"(ph|t?[sck]h|t[sz]|d?zh|dj|ks|(?<![tdbg])h)")
_REPEATS = re.compile(r"(.)(?=\1)")

Words = tuple[str, ...]


class Spelling(NamedTuple):
    """What is lost when one part of a name is reduced to a single ASCII word."""

    #: In its own script and with its own marks; "" if it is plain ASCII.
    written: str = ""
    #: Its separate words without particles, if there are several.
    words: Words = ()
    #: The words of a former surname, or of another given name in brackets.
    former: Words = ()

    @property
    def script(self) -> str:
        """Such as "ARABIC" or "CJK"; "" for Latin letters."""
        found = names.NOT_LATIN.search(self.written)
        return _script_of(found[0]) if found else ""


@lru_cache(maxsize=2**13)
def _script_of(letter: str) -> str:
    return unicodedata.name(letter, "?").split()[0]


#: The given name, middle name, family name, generation and gender, each as one bare word, and then
#: the spellings of the given and the family name.
Name = tuple[str, str, str, str, str, Spelling | None, Spelling | None]


class _Field(NamedTuple):
    """What was typed into one name field."""

    value: str = ""
    #: The words as typed, without titles, suffixes and remarks.
    typed: Words = ()
    spelling: Spelling | None = None
    generation: str = ""
    gender: str = ""
    #: Whether it is one word of ASCII letters, and so says nothing about the other fields.
    is_plain: bool = False


_EMPTY = _Field()


def read_name(
    first: str, middle: str, last: str, full: str, suffix: str, former: str, gender: str
) -> Name:
    given, family = _field(first), _field(last, True)
    if given.is_plain and family.is_plain and not (middle or suffix or former):
        return given.value, "", family.value, "", gender, None, None
    inner, whole = _field(middle), ""
    if not given.value or not family.value:
        if not given.value and not family.value:
            whole = full
        elif given.value and (len(given.typed) > 1 or not first.isascii()):
            whole = first
        elif family.value and _is_whole_name(last, family):
            whole = last
    gender = COUPLE if COUPLE in (given.gender, family.gender) else gender or given.gender
    if whole and _field(whole).value:
        parts = names.split_name(_spaced(whole))
        given = _field(parts.get("first_name", ""))
        family = _field(parts.get("last_name", ""), True)
        inner = inner if inner.value else _field(parts.get("middle_name", ""))
        suffix = f"{suffix} {parts.get('suffix', '')}"
        stated = _field(whole).gender
        gender = stated if stated == COUPLE else gender or stated
    if len(given.typed) > 1 and len(bare(given.typed[-1])) == 1 and given.typed[-1].isascii():
        inner = inner if inner.value else _field(given.typed[-1])
        given = _field(" ".join(given.typed[:-1]))._replace(generation=given.generation)
    spelling = family.spelling
    if former and _field(former, True).value:
        spelling = (spelling or Spelling())._replace(former=_surnames(former))
    return (
        given.value,
        joined(inner.typed[0]) if len(inner.typed) > 1 else inner.value,
        family.value,
        (suffix and _generation(suffix)) or family.generation or given.generation,
        gender or family.gender,
        given.spelling,
        spelling,
    )


@lru_cache(maxsize=2**16)
def _field(text: str, surname: bool = False) -> _Field:
    if not text or "@" in text or text == "NULL" or is_placeholder(text, "last_name"):
        return _EMPTY
    if text.isascii() and text.isalpha() and (surname or text.lower() not in _ONLY_TITLES):
        return _Field(text.lower(), (text,), None, "", "", True)
    if (spelt := _SPELT_OUT.search(text)) and (surname or spelt[0][-1] not in "Vv"):
        generation = _SPELT_GENERATIONS[(spelt.lastindex or 1) - 1]
        return _field(text[: spelt.start()], surname)._replace(
            generation=generation, is_plain=False
        )
    titles, typed, suffixes = names.split_field(text, keep=surname)
    plain = [bare(word) for word in typed]
    several = len(typed) > 1 and not _FAMILY.isdisjoint(plain)
    several |= not CONJUNCTIONS.isdisjoint(plain[1:-1])
    several |= not surname and ("/" in text or "&" in text or "y" in plain[1:-1])
    former = found[1] if (found := _FORMER.search(text)) else ""
    several |= not CONJUNCTIONS.isdisjoint(former.lower().split()[:1])
    if surname and "," in text and all(word in PARTICLES for word in words(text.partition(",")[2])):
        typed = typed[1:] + typed[:1]
    if surname and (at := next((n for n, w in enumerate(plain) if n and w in FORMERLY), 0)):
        typed, former = typed[:at], " ".join(typed[at + 1 :])
    typed = [word for word in typed if not names.is_aside(word)] or typed
    name = " ".join(typed)
    parts = _surnames(name)
    spelling = Spelling(_written(name), parts if len(parts) > 1 else (), _surnames(former))
    return _Field(
        _one_word(name, surname),
        tuple(typed),
        spelling if any(spelling) else None,
        _generation(" ".join(suffixes)),
        COUPLE if several else gender_in_title(" ".join(titles)),
    )


def _one_word(name: str, surname: bool) -> str:
    word = (surname and _KOREAN.get(name)) or joined(name)
    # A whole syllable is not an initial, though it may be one letter in ASCII.
    return word * 2 if len(word) == 1 and _HAN_OR_HANGUL.match(name) else word


def _surnames(text: str) -> Words:
    return tuple(word for word in words(text) if word not in PARTICLES and len(word) > 1)


def _written(name: str) -> str:
    if name.isascii():
        return ""
    letters = unicodedata.normalize("NFKC", name).replace("İ", "i").casefold().translate(_ARABIC)
    kept = "".join(c for c in letters.replace("ё", "е") if unicodedata.category(c)[0] in "LM")
    return "" if kept.isascii() else kept


def _spaced(whole: str) -> str:
    """Put a space after the family name of a Chinese, Japanese or Korean name."""
    found = _UNSPACED.fullmatch(whole) if _HAN_OR_HANGUL.match(whole) else None
    return f"{found[1]} {found[2]}" if found else whole


def _is_whole_name(last: str, family: _Field) -> bool:
    if len(family.typed) > 1:
        start = bare(family.typed[0])
        known = start in common_given_names() and start not in PARTICLES
        return known or "," in last or bool(_HAN_OR_HANGUL.match(last))
    return _spaced(last) != last


@lru_cache(maxsize=2**10)
def _generation(suffix: str) -> str:
    if number := {"I": "sr", "1": "sr", "2": "jr", "3": "iii", "V": "v"}.get(suffix.strip(" .")):
        return number
    return next((GENERATIONS[word] for word in words(suffix) if word in GENERATIONS), "")


@lru_cache(maxsize=2**10)
def gender_in_title(text: str) -> str:
    """The gender that a salutation states: "m", "f", COUPLE or ""."""
    parts = words(text)
    stated = {TITLES.get(word, "") for word in parts} - {""}
    if len(stated) > 1 or not _FAMILY.isdisjoint(parts):
        return COUPLE
    if not CONJUNCTIONS.isdisjoint(text.lower().split()[1:-1]):
        return COUPLE
    return stated.pop() if stated else ""


def gender_in_salutation(text: str) -> str:
    return gender_in_title(text) or _SALUTATIONS.get(joined(text), "")[:1]


@lru_cache(maxsize=2**12)
def gender_in_job_title(text: str) -> str:
    """A field called "title" holds a salutation in some tables. Sr. Engineer is not one."""
    return gender_in_title(text) if all(w in TITLES or w == "and" for w in words(text)) else ""


@lru_cache(maxsize=2**10)
def read_gender(text: str) -> str:
    """Give "m" or "f" for the usual words. Any other value stands for itself."""
    word = {"男": "m", "女": "f", "男性": "m", "女性": "f"}.get(text) or joined(text)
    if word in _NO_GENDER or (len(word) > 1 and is_placeholder(text, "gender")):
        return ""
    return _GENDERS.get(word) or TITLES.get(word) or word


@lru_cache(maxsize=2**16)
def sounds(name: str) -> frozenset[str]:
    """The consonants of a name, which survive most ways of writing it in Latin letters.

    There are several readings, since "ch", "kh" and "h" stand for each other and for nothing.
    """
    found, parts = set(), _DIGRAPHS.split(name)
    digraphs = parts[1::2]
    for ch, kh, h in (("s", "", ""), ("k", "k", ""), ("k", "k", "k")):
        spelt = {"ph": "f", "zh": "j", "dzh": "j", "dj": "j", "ks": "x", "ch": ch, "kh": kh, "h": h}
        parts[1::2] = [spelt.get(digraph, "s") for digraph in digraphs]
        found.add(_REPEATS.sub("", "".join(parts).translate(_SOUNDS)))
        if not digraphs:
            break
    return frozenset(found)
