"""Organisations' names: their words, their legal form, and how two of them compare."""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import NamedTuple

from rapidfuzz.distance import OSA

from merge_rules.matching.aspects import Grade
from merge_rules.matching.grade import is_typo
from merge_rules.matching.person_names import sounds
from merge_rules.text import joined, word_map, word_set, words
from merge_rules.word_lists import country_code, country_names

#: Spellings of one legal form, run together. Other forms come from `cleanco`.
_FORMS = word_map("""
    inc:incorporated,corp,corporation ltd:limited,ltee co:company,cie,cia,andco,andcompany,andcie
    llc:limitedliabilitycompany llp:limitedliabilitypartnership lp:limitedpartnership
    plc:publiclimitedcompany pvt:private pty:proprietary ag:aktiengesellschaft
    gmbh:mbh,gesmbh,gesellschaftmitbeschrankterhaftung,gesellschaftmitbeschraenkterhaftung
    kg:kommanditgesellschaft ug:ughaftungsbeschrankt,unternehmergesellschaft ggmbh:ggmbh
    ev:eingetragenerverein bv:beslotenvennootschap nv:naamlozevennootschap
    sa:societeanonyme,sociedadanonima,sociedadeanonima,spolkaakcyjna sl:sociedadlimitada,slu
    spa:societaperazioni ltda:limitada ab:aktiebolag,aktiebolaget,abpubl oy:osakeyhtio
    as:aksjeselskap,aktieselskab,anonimsirketi kk:kabushikikaisha,kabushikigaisha
    spzoo:spolkazoo,spolkazograniczonaodpowiedzialnoscia
    ltdsti:limitedsirketi bhd:berhad jsc:ojsc,cjsc,pjsc fze:fzco,fzllc tbk:tbk
""")
#: Short legal forms that cannot be taken for a state, a trade or other initials.
_PLAIN_FORMS = frozenset(_FORMS.values()) - {"spa"} | word_set("""
    srl sas kft sro aps oyj ohg gbr vof snc lda sia uab doo asa pte vzw zao oao ooo pao
""")
#: Legal forms in Chinese, Japanese and Korean, which are written without a space.
_UNSPACED_FORMS = re.compile(
    r"股份有限公司|有限责任公司|有限責任公司|有限公司|株式会社|有限会社|合同会社|주식회사|유한회사|[(（][株有주][)）]|㈱|㈜"
)
#: These may come before the name.
_LEADING_FORMS = word_set("ooo oao zao pao tov pt uab sia ab oy nv bv aktiebolaget")
#: In the published list, but more often an ordinary word of a name.
_NOT_FORMS = word_set("uk nl at ad ok et ent etat vat dat sem sep sal fie ba da ep sf sd coop")
_ABBREVIATIONS = word_map("""
    intl:international,internatl,internationale tech:technologies,technology,technologie
    svc:services,service,svcs mfg:manufacturing assoc:associates,association,assn bros:brothers
    univ:university mgmt:management grp:group natl:national st:saint dept:department
    ctr:center,centre,centers,centres,cntr inst:institute fdn:foundation hosp:hospital
    lab:labs,laboratory,laboratories sys:systems,system ind:industries,industry mt:mount
    holding:holdings,hldgs eng:engineering ins:insurance co:company corp:corporation
""")
_NUMBERS = word_map("""
    1:one,first,1st 2:ii,two,second,2nd 3:iii,three,third,3rd 4:iv,four,fourth,4th 5:five,fifth,5th
    6:vi,six 7:vii,seven 8:viii,eight 9:ix,nine 10:ten 11:xi 12:xii 13:xiii 14:xiv 15:xv
""")
_LAST_NUMBERS = {"i": "1", "v": "5", "x": "10"}
_SPELLINGS = _ABBREVIATIONS | _NUMBERS
_FILLERS = word_set("the and of und et")
_REWRITTEN = _FILLERS.union(_SPELLINGS, _LAST_NUMBERS)
#: Words that say what kind of organisation it is, and little about which.
GENERIC_WORDS = frozenset(_ABBREVIATIONS.values()) | word_set("""
    academy agency bakery bank bar books business cafe capital care church clinic club college
    community construction consulting council design digital electric energy enterprises family
    financial foods fund global grill health hotel house insurance law logistics market media
    medical motors network networks office partners pharmacy products properties realty research
    restaurant school shop society software solutions store studio supply trading trust ventures
    for de la le el du des der di van
""")
NO_EMPLOYER = word_set("""
    self selfemployed freelance freelancer retired student unemployed personal individual home
""")
_DIGITS = re.compile(r"\d+")
_AFTER_A_FORM = re.compile(r"[,(]| - ")


class Registration(NamedTuple):
    """What a name says beside its words."""

    forms: frozenset[str]
    #: What follows the legal form, such as a town or "Leeds branch".
    remark: str


@cache
def _forms() -> dict[str, str]:
    from cleanco.termdata import terms_by_country, terms_by_type  # type: ignore[import-untyped]

    groups = (*terms_by_type.values(), *terms_by_country.values())
    # A form of several parts, such as "Pty Ltd", is read part by part if each is known.
    found = {joined(term) for group in groups for term in group} - _NOT_FORMS - {"ptyltd", "pvtltd"}
    return {form: form for form in found} | _FORMS


@cache
def _endings() -> dict[str, bool]:
    """Every ending of a legal form, and whether it is a whole one."""
    forms = _forms()
    return {form[at:]: form[at:] in forms for form in forms for at in range(len(form))}


@cache
def _countries_of_forms() -> dict[str, set[str]]:
    from cleanco.termdata import terms_by_country

    found = defaultdict(set)
    for country, terms in terms_by_country.items():
        for form in map(joined, terms):
            found[_FORMS.get(form, form)].add(country_code(country).lower())
    # These are used in more countries than any list names.
    return {form: codes for form, codes in found.items() if form not in ("inc", "ltd", "llc", "sa")}


def is_foreign_to(registration: Registration, country: str) -> bool:
    """Whether a name has a legal form of other countries than this one, as GmbH is to the US."""
    known = _countries_of_forms()
    return any(form in known and country not in known[form] for form in registration.forms)


@lru_cache(maxsize=2**8)
def _registration(forms: frozenset[str], remark: str, undotted: bool) -> Registration | None:
    # Acme CA and Acme Spa may be other businesses than Acme, which Acme S.p.A. is not.
    if not remark and undotted:
        remark = " ".join(sorted(f for f in forms if len(f) < 4 and f not in _PLAIN_FORMS))
    # "Company" goes with any legal form.
    forms -= {"co"}
    return Registration(forms, remark) if forms or remark else None


def read_company(value: str) -> tuple[str, Registration | None]:
    """The words of the name in a standard spelling, and its legal form if it has one."""
    parts, forms, remark = _split(value)
    if not forms:
        return " ".join(parts), None
    undotted = "." not in value[-4:] and not value.endswith("SpA")
    return " ".join(parts), _registration(frozenset(forms), remark, undotted)


@lru_cache(maxsize=2**16)
def employer(value: str) -> str:
    """The name of a person's employer, as one word."""
    name = "".join(_split(value)[0])
    return "" if name in NO_EMPLOYER else name


def _split(value: str) -> tuple[list[str], set[str], str]:
    """The name's words, its legal forms, and the remark after them."""
    forms: set[str] = set()
    if not value.isascii():
        found = _UNSPACED_FORMS.findall(value)
        forms.update("kk" if {"株", "㈱"} & set(form) else "ltd" for form in found)
        value = _UNSPACED_FORMS.sub(" ", value)
    if value.startswith(("m/s ", "M/s ", "M/S ", "m/S ")):
        value = value[4:]
    parts, remark, endings = words(value), "", _endings()
    if ("," in value or "(" in value or " - " in value) and not _form_at_the_end(parts):
        parts, remark = _before_the_remark(value) or (parts, "")
    while parts and parts[-1] in endings and (size := _form_at_the_end(parts)):
        forms.add(_forms()["".join(parts[-size:])])
        del parts[-size:]
    if len(parts) > 1 and parts[0] in _LEADING_FORMS and not forms:
        forms.add(_FORMS.get(parts[0], parts[0]))
        del parts[0]
    if _REWRITTEN.isdisjoint(parts):
        return parts, forms, remark
    kept = [_SPELLINGS.get(part, part) for part in parts if part not in _FILLERS] or parts
    if len(kept) > 1:
        kept[-1] = _LAST_NUMBERS.get(kept[-1], kept[-1])
    return kept, forms, remark


def _before_the_remark(value: str) -> tuple[list[str], str] | None:
    """Split `Acme B.V., Delft` after its legal form."""
    for mark in _AFTER_A_FORM.finditer(value):
        before = words(value[: mark.start()])
        if _form_at_the_end(before) and (after := words(value[mark.end() :])):
            return before, " ".join(after)
    return None


def _form_at_the_end(parts: list[str]) -> int:
    """How many of the last words make a legal form. One word is always left for the name."""
    endings, ending, found = _endings(), "", 0
    for size in range(1, len(parts)):
        ending = parts[-size] + ending
        if ending not in endings:
            break
        if endings[ending]:
            found = size
    return found


@lru_cache(maxsize=2**16)
def word_list(name: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name.split()))


class WeighedName:
    """A name, with the weight of each of its words: from near 0 for a common one to 1."""

    __slots__ = ("name", "total", "weights", "whole")

    def __init__(self, name: str, rarity: Mapping[str, float]) -> None:
        self.name, self.whole = name, name.replace(" ", "")
        self.weights = {word: rarity[word] for word in name.split()}
        self.total = sum(self.weights.values())

    def found_in(self, other: "WeighedName") -> float:
        """The weight of the words that the other name has too, allowing for a slip."""
        found = 0.0
        for word, weight in self.weights.items():
            if word in other.weights:
                found += weight
            elif len(word) > 4:
                for each in other.weights:
                    if each[0] == word[0] and OSA.distance(word, each, score_cutoff=1) <= 1:
                        found += weight
                        break
        return found


def grade_names(one: WeighedName, two: WeighedName) -> Grade:
    """Grade two names that are not written alike."""
    a, b = one.name, two.name
    if one.whole == two.whole:
        return Grade.SAME
    if a[0] == b[0] and (is_acronym(a, b) or is_acronym(b, a)):
        return Grade.VARIANT
    reordered = one.weights.keys() == two.weights.keys()
    if (reordered or is_typo(one.whole, two.whole, 10)) and not numbered_apart(a, b):
        return Grade.TYPO
    found_a, found_b = one.found_in(two), two.found_in(one)
    if min(found_a, found_b) < 0.5:
        short, long = sorted((one.whole, two.whole), key=len)
        if len(short) > 7 and long.startswith(short):
            return Grade.SIMILAR
        # The same name in another script, or spelt by ear.
        alike = len(one.weights) == len(two.weights) and sounds(a) & sounds(b)
        return Grade.SIMILAR if alike and max(map(len, alike)) > 2 else Grade.DIFFERENT
    covered = max(found_a / one.total, found_b / two.total)
    if covered > 0.999 and not numbered_apart(a, b):
        return Grade.VARIANT
    return Grade.SIMILAR if covered >= 0.4 else Grade.DIFFERENT


def is_acronym(short: str, long: str) -> bool:
    """Whether `short` is `long` with several words cut to their initials: "ibm uk" is one."""
    if len(short) + 2 >= len(long) or short[0] != long[0]:
        return False
    letters, parts = short.replace(" ", ""), long.split()
    if len(parts) < 2 or letters[1:2] not in (parts[1][0], "o", "a"):
        return False
    initials = "".join(part[0] for part in parts)
    if any(letters == initials[:n] + "".join(parts[n:]) for n in range(2, len(parts) + 1)):
        return True
    # A word that is not compared may have given a letter: "of" in BOQ, "Corporation" in NEC.
    return initials in (
        letters[0] + letters[1:-1].replace("o", "").replace("a", "") + letters[-1],
        letters[:-1] if letters[-1] in "cil" else "",
    )


def numbered_apart(a: str, b: str) -> bool:
    """Whether both names have a number or a letter, and not the same: Fund II and Fund III."""
    one, two = _marks(a), _marks(b)
    return bool(one and two and one != two)


def names_another_unit(a: str, b: str) -> bool:
    """Whether the names differ in a number, a letter or a country."""
    if a.replace(" ", "") == b.replace(" ", ""):
        return False
    countries = country_names()
    odd = set(word_list(a)) ^ set(word_list(b))
    # Three-letter codes such as "can" and "per" are ordinary words too.
    named = [countries[w] for w in odd if w in countries and (len(w) != 3 or w in ("usa", "uae"))]
    only_marks = all(len(word) == 1 or word.isdigit() or word in GENERIC_WORDS for word in odd)
    numbered = numbered_apart(a, b) or (only_marks and _marks(a) != _marks(b))
    return numbered or any(named.count(code) == 1 for code in named)


def _marks(name: str) -> list[str]:
    letter = [name[-1]] if name[-2:-1] == " " and name[-1].isalpha() else []
    return sorted({*_DIGITS.findall(name), *letter})
