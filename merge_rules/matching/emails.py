"""Email addresses: their normal form, and whose they are."""

import re
from collections.abc import Collection
from enum import IntEnum
from itertools import permutations

from merge_rules.matching.domains import is_free_mail
from merge_rules.placeholders import is_filler_address
from merge_rules.text import word_set
from merge_rules.word_lists import common_given_names, given_names, related_names

_ROLES = word_set("""
    info information sales office admin administration contact contactus hello hi support help
    helpdesk service services customerservice billing accounts accounting accountspayable ap
    invoices finance payroll hr jobs careers marketing press media team mail email enquiries
    inquiries enquiry inquiry reception frontdesk orders purchasing booking bookings reservations
    webmaster postmaster it legal general shop store secretary staff manager assistant events
    dispatch operations studio clinic practice kontakt buero buro verwaltung sekretariat vertrieb
    buchhaltung zentrale empfang praxis kanzlei post bureau accueil secretariat direction
    comptabilite contacto contato ventas vendas comercial administracion oficina recepcion
    secretaria atendimento financeiro geral amministrazione segreteria ufficio commerciale kantoor
    receptie verkoop kontor biuro
""")
_ROLE_STARTS = ("customer", *(role for role in _ROLES if len(role) > 3))
_HOUSEHOLD = re.compile(
    r"^our|famil(?:y|i[aej]|le)|famigli|household|gezin|rodzina|ailesi|mrandmrs|parents|m[ou]manddad"
    r"|(?:^|[._-])(?:fam|home|casa|clan|haus|chez|kids|and|und|et)(?:$|[._\d-])"
)
_BRACKETED = re.compile(r"<([^<>]*@[^<>]*)>")
_BETWEEN_ADDRESSES = re.compile(r"[\s,;/|]")
_LETTERS = re.compile(r"[a-z]+")
_UMLAUTS = re.compile(r"(?<=[aou])e")


class Owner(IntEnum):
    """Whose an address is, going by how it is spelt."""

    #: A household's, an office's or another person's.
    OTHERS = 0
    UNSTATED = 1
    #: It has the person's first name.
    FIRST_NAME = 2
    #: It has the person's initial and surname.
    INITIAL_AND_SURNAME = 3
    WHOLE_NAME = 4


def email(value: str) -> str:
    """The first address in the text, in lower case and without a +tag."""
    if "<" in value and (found := _BRACKETED.search(value)):
        value = found[1]
    elif value.count("@") > 1:
        value = next(part for part in _BETWEEN_ADDRESSES.split(value) if "@" in part)
    address = value.lower().removeprefix("mailto:").replace(" ", "").strip(".,;'\"")
    mailbox, at, domain = address.rpartition("@")
    if not at:
        # A slip that lost the @ still resembles the real address; a remark does not.
        return address if "." in address and len(address) > 8 and " " not in value else ""
    mailbox = mailbox.partition("+")[0]
    if not mailbox or not domain or is_filler_address(mailbox, domain):
        return ""
    return f"{mailbox}@{'gmail.com' if domain == 'googlemail.com' else domain}"


def work_domain(address: str) -> str:
    """The domain of a normalised address, where it tells who the employer is."""
    domain = address.partition("@")[2]
    return "" if is_free_mail(domain) else domain


def is_role_inbox(address: str) -> bool:
    """Whether the address belongs to a job, as info@ does."""
    return _letters(address.partition("@")[0]) in _ROLES


def _letters(mailbox: str) -> str:
    return mailbox.replace(".", "").replace("-", "").replace("_", "")


def owner_of(address: str, given: Collection[str], surnames: Collection[str]) -> Owner:
    """Whose a normalised address is, for a person with these given names and surnames."""
    mailbox, _, domain = address.partition("@")
    parts = _LETTERS.findall(mailbox)
    letters = "".join(parts)
    if _HOUSEHOLD.search(mailbox) or _names_a_couple(parts, given, surnames):
        return Owner.OTHERS
    held = [surname for surname in surnames if surname in letters]
    if any(_is_plural(letters, surname, given) for surname in held):
        return Owner.OTHERS
    if any(name in parts or (len(name) > 2 and name in letters) for name in given if name[1:]):
        return Owner.WHOLE_NAME if held else Owner.FIRST_NAME
    rests = [letters.replace(surname, "", 1) for surname in held]
    for rest in filter(None, rests):
        if any(rest in related_names().get(name, ()) for name in given):
            return Owner.WHOLE_NAME
        if any(name.startswith(rest) or rest[:-1] == name[0] for name in given):
            return Owner.INITIAL_AND_SURNAME
    # Without the first name, an address that has the surname is often the family's.
    stems = [surname[: max(4, len(surname) - 2)] for surname in surnames if len(surname) > 2]
    spellings = (letters, _UMLAUTS.sub("", letters))
    if is_free_mail(domain) and any(each.startswith(tuple(stems)) for each in spellings):
        return Owner.OTHERS
    if letters == domain.partition(".")[0] or any(f"{s}s." in domain for s in surnames):
        return Owner.OTHERS
    if not held and (letters.startswith(_ROLE_STARTS) or not _ROLES.isdisjoint(parts)):
        return Owner.OTHERS
    named = any(len(name) > 1 for name in given)
    relative = any(len(rest) > 2 and rest in common_given_names() for rest in rests)
    return Owner.OTHERS if named and relative else Owner.UNSTATED


def is_misspelt(one: str, two: str, given: str, surname: str) -> bool:
    """Whether one work address spells this name, and the other is it with a slip in the name.

    A namesake's address keeps the name whole or cuts it short, and adds a digit or an initial.
    """
    (box_a, _, domain), (box_b, _, other) = one.partition("@"), two.partition("@")
    if domain != other or is_free_mail(domain) or not _letters(box_a + box_b).isalpha():
        return False
    spellings = {given + surname, surname + given, given[0] + surname, given}
    cut = {given[:n] + surname for n in range(len(given))} | {
        given + surname[:-1],
        given[0] + surname[:-1],
    }
    return any(
        right in spellings
        and wrong not in cut
        and any(len(part) > 3 and part in right and part not in wrong for part in (given, surname))
        for right, wrong in permutations(map(_letters, (box_a, box_b)))
    )


def _is_plural(letters: str, surname: str, given: Collection[str]) -> bool:
    """Whether the mailbox means "the Vargas", in one of several languages."""
    before, _, after = letters.partition(surname)
    if before in ("the", "team", "los", "les", "die", "fam", "casa", "chez"):
        return after in ("", "s", "es")
    if before or (after == "s" and any(name[0] == "s" for name in given)):
        return False
    return after in ("s", "es", "fam", "clan", "home", "house", "crew", "gang", "tribe")


def _names_a_couple(parts: list[str], given: Collection[str], surnames: Collection[str]) -> bool:
    """Whether the mailbox is like tomandlinda or tom.linda.varga. Sandra has "and" in it too."""
    letters = "".join(parts)
    for surname in surnames:
        letters = letters.removesuffix(surname).removeprefix(surname)
    for name in given:
        if len(letters) < len(name) + 3 or len(name) < 2:
            continue
        rest = (
            letters.removeprefix(name) if letters.startswith(name) else letters.removesuffix(name)
        )
        if rest == letters or letters in given_names():
            continue
        for joint in ("and", "und", "n", ""):
            for other in {
                rest.removeprefix(joint),
                rest.removesuffix(joint),
            } & common_given_names():
                joined = other != rest and joint != "n"
                if joined or {given_names().get(name), given_names()[other]} == {"f", "m"}:
                    return True
    return False
