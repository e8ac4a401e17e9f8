"""Invented organisations and addresses. Each pair is judged alone and among others."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from merge_rules.matching import KeepApart, explain_pair, find_duplicates, profile_of, propose
from tests.merge_rules.matching.people import Judge, strangers

FIELDS = "name website email phone street city postal_code country vat_number".split()  # noqa: SIM905
RULES = propose(dict.fromkeys(FIELDS, "text"))
SITE = {"website": "quillon.example"}
PHONE = {"phone": "+1 312 555 0140"}
STREET = {"street": "40 Foundry Road", "city": "Dunmore"}
ELSEWHERE = {"street": "9 Marshall Street", "city": "Denver"}
OTHERS = [
    {"name": f"{p['last_name']} {trade}", "website": p["email"].partition("@")[2]}
    for p, trade in zip(
        strangers(800), ["Tools Ltd", "Foods", "Labs Inc", "Group"] * 200, strict=True
    )
]


def both(one, two, shared, first=(), second=()):
    return {"name": one, **shared, **dict(first)}, {"name": two, **shared, **dict(second)}


def same_name(shared, first=(), second=()):
    return both("Quillon Tools", "Quillon Tools", shared, first, second)


def by_site(one, two):
    return same_name({}, {"website": one}, {"website": two})


CERTAIN = [
    *map(same_name, (SITE, PHONE, STREET, {"vat_number": "DE811907980"})),
    by_site("https://www.quillon.co.uk/about?utm_source=x", "shop.quillon.co.uk/contact"),
    both("Quillon GmbH", "Quillon", SITE, {}, {"country": "Germany"}),
    by_site("quillön.de", "xn--quilln-0xa.de/en-gb/"),
    by_site("facebook.com/quillontools", "https://m.facebook.com/QuillonTools/"),
    same_name({}, SITE, {"email": "orders@mail.quillon.example"}),
    same_name(STREET, PHONE, {"phone": "312-555-0999"}),
    same_name({}, {"street": "40 Foundry Rd."}, {"street": "40 Foundry Road, Suite 2"}),
    same_name(SITE, {"country": "USA"}, {"country": "United States"}),
    *(
        both(one, two, SITE)
        for one, two in (
            ("Quillon Tools, Inc.", "QUILLON TOOLS CORPORATION"),
            ("The Quillon & Sons Co., Ltd.", "Quillon and Sons Limited"),
            ("Quillon GmbH & Co. KG", "Quillon"),
            ("Quillon Aktiengesellschaft", "Quillon AG"),
            ("株式会社クイロン", "クイロン(株)"),
            ("M/s Quillon Pvt. Ltd.", "Quillon Private Limited"),
            ("Quillon S.p.A.", "Quillon"),
            ("Quillon B. V.", "Quillon BV"),
            ("Quillon Sp. z o.o.", "Quillon"),
            ("Quillon, S.A. de C.V.", "Quillon SA de CV"),
            ("Quillon Pty. Ltd.", "Quillon Proprietary Limited"),
            ("Quillon Private Limited", "Quillon Pvt Ltd"),
            ("ООО «Квиллон»", "Квиллон"),
            ("株式会社クイロン", "クイロン"),
            ("Quillon Intl Mfg", "Quillon International Manufacturing"),
            ("Quill On Tools", "QuillOn Tools"),
            ("Quillon Fund II", "Quillon Fund 2"),
        )
    ),
]
NEVER_CERTAIN = [
    same_name({}),
    same_name({"city": "Dunmore"}),
    same_name({"street": "Address unknown"}),
    same_name(SITE | PHONE, STREET, ELSEWHERE),
    same_name(SITE | PHONE, {"city": "Leeds"}, {"city": "York"}),
    same_name({"street": "1 High Street"}, {"city": "Leeds"}, {"city": "York"}),
    same_name({}, {"street": "40 Foundry Rd Ste 200"}, {"street": "40 Foundry Rd Ste 310"}),
    same_name(SITE, PHONE, {"phone": "+1 415 555 0134"}),
    same_name(SITE | STREET, PHONE, {"phone": "+49 30 901820"}),
    same_name(SITE, {"country": "Österreich"}, {"country": "DE"}),
    same_name(SITE | PHONE, {"vat_number": "DE811907980"}, {"vat_number": "DE129273398"}),
    same_name({}, {"email": "ana@quillon.example"}, {"email": "ben@quillon.example"}),
    same_name({}, {"email": "quillon@gmail.com"}, {"email": "info.quillon@gmail.com"}),
    by_site("quillon.example", "quillon.de"),
    by_site("https://instagram.com", "instagram.com/"),
    by_site("etsy.com/shop/quillon", "etsy.com/shop/quillontx"),
    by_site("facebook.com/profile.php?id=1", "facebook.com/profile.php?id=2"),
    by_site("quillon.myshopify.com", "quillon-tx.myshopify.com"),
    by_site("quillon.example/branches/leeds", "quillon.example/branches/york"),
    same_name({"vat_number": "33041200000000"}),
    both("Quillon GmbH", "Quillon", SITE, {}, {"country": "US"}),
    by_site("gmail.com", "gmail.com"),
    same_name({"street": "Main Street"}),
    by_site("bazaar.example/s/118", "bazaar.example/s/904"),
    *(
        both(one, two, SITE | PHONE | STREET)
        for one, two in (
            ("Quillon Fund II LP", "Quillon Fund III LP"),
            ("Quillon Fund LP", "Quillon Fund IV LP"),
            ("Quillon Partners 2019", "Quillon Partners 2021"),
            ("Quillon Feeder A", "Quillon Feeder B"),
            ("Quillon Clinic East", "Quillon Clinic West"),
            ("Quillon Tools GmbH", "Quillon Tools Inc."),
            ("Quillon Tools Pty Ltd", "Quillon Tools Ltd"),
            ("Quillon Tools S.p.A.", "Quillon Tools SAS"),
            ("Quillon Tools UK Ltd", "Quillon Tools Ltd"),
            ("Quillon Tools (Canada) Inc", "Quillon Tools Inc"),
            ("Quillon Tools Ltd - Leeds Branch", "Quillon Tools Ltd"),
            ("Quillon Tools Ltd (Leeds)", "Quillon Tools Ltd (York)"),
            ("Quillon Spa", "Quillon"),
            ("Quillon Tools CA", "Quillon Tools"),
            ("Quillon Holdings", "Quillon"),
            ("Quillon Foundation", "Quillon Inc"),
        )
    ),
]
AT_LEAST_LIKELY = [
    both("Quillon Tools", "Quillon Tools, Inc.", {}),
    both("Quillon Tools B.V., Delft", "Quillon Tools BV", {}),
    both("Quillon Precision Tools", "Quilon Precision Tools", PHONE),
    both("Bosk GmbH Rupert", "Rupert Bosk GmbH", PHONE),
    both("QPT", "Quillon Precision Tools", SITE),
    both("Q.P.T. Ltd", "Quillon Precision Tools Limited", PHONE),
    both("BOQ", "Bank of Quillon", SITE),
    both("QPT Europe", "Quillon Precision Tools Europe", SITE),
    both("Quillon", "Quillon Precision Tools", SITE),
    both("University of Quillon", "Quillon University", SITE),
    both("Global Logistics", "Global Logistics Group", SITE),
    both("奎龙工具有限公司", "奎龙工具集团", SITE),
    both("Квиллон", "Quillon", SITE | PHONE),
    both("Marrow Works", "Quillon Tools (formerly Marrow Works)", SITE),
]
NO_MATCH = [
    both("Quillon Tools", "Marrow Foods", STREET),
    both("Quillon Tools", "Marrow Tools", {"city": "Dunmore"}),
    both("Quillon Tools", "Marrow Foods", {}, {"website": "x.com/q"}, {"website": "x.com/m"}),
]


@pytest.fixture(scope="module")
def judge():
    return Judge(RULES, OTHERS)


def test_one_name_with_one_domain_phone_or_street_is_certain(judge):
    assert judge.outside(CERTAIN, "certain") == []


def test_branches_funds_and_subsidiaries_are_never_certain(judge):
    assert judge.outside(NEVER_CERTAIN, None, "possible", "likely") == []


def test_another_form_of_a_name_is_at_least_likely(judge):
    assert judge.outside(AT_LEAST_LIKELY, "likely", "certain") == []


def test_neighbours_and_rivals_do_not_match(judge):
    assert judge.outside(NO_MATCH, None) == []


def sets(records, **options):
    return [(c.members, c.confidence) for c in find_duplicates(RULES, records, **options)]


@pytest.mark.parametrize(("shared", "confidence"), [({}, "likely"), (SITE, "certain")])
@pytest.mark.parametrize("copies", [3, 40])
def test_copies_do_not_make_a_name_common(copies, shared, confidence):
    records = [{"name": "Quillon Tools", **shared}] * copies

    assert sets(records) == sets(records + OTHERS)[:1] == [(tuple(range(copies)), confidence)]


@pytest.mark.parametrize(
    "branch",
    [
        ELSEWHERE,
        {"name": "Quillon Tools GmbH"},
        {"name": "Quillon Tools Canada Inc"},
        {"name": "Quillon Tools II Inc"},
        {"name": "Quillon Tools Denver", "street": "", "city": ""},
    ],
)
def test_a_branch_does_not_drag_down_its_parents_copies(branch):
    parent = {"name": "Quillon Tools Inc", **SITE, **PHONE, **STREET}

    assert sets([parent | branch, parent, parent]) == [((1, 2), "certain")]


def test_a_record_linked_as_a_branch_is_not_in_its_ancestors_set():
    records = [{"name": "Quillon Tools", **SITE}] * 4

    assert sets(records, apart=KeepApart(branches=[(0, 1), (1, 2)])) == [((2, 3), "certain")]


def test_links_that_go_round_in_a_circle_keep_their_records_apart():
    records = [{"name": "Quillon Tools", **SITE}] * 2

    assert sets(records, apart=KeepApart(branches=[(0, 1), (1, 0), (0, 0)])) == []


def test_a_domain_that_many_organisations_give_is_nobodys():
    listed = [
        {"name": name, "website": "directory.example"} for name in ("Alder", "Birch", "Cedar")
    ]

    assert [confidence for _, confidence in sets([*listed, listed[0]])] == ["likely"]


PEOPLE = ["Ana Quill", "Tom Varga", "Wei Zhang", "Dr. Lind", "Olu Sa", "Marrow Tools Ltd"]
FIRMS = ["Quillon Tools", "Marrow GmbH", "Rosa's", "Birch & Co", "Alder Bakery", "Nordlicht"]


@pytest.mark.parametrize(
    ("values", "model_name", "profile"),
    [
        (PEOPLE, "", "person"),
        (FIRMS, "", "organisation"),
        (["Home", "Work", "Billing address", "Home"], "", "address"),
        (["王小明", "Nordlicht"], "", "person"),
        ([], "", "person"),
        ([], "PartsSupplier", "organisation"),
        ([], "ShippingAddress", "address"),
        (PEOPLE, "ShippingAddress", "person"),
        (PEOPLE, "Supplier", "person"),
    ],
)
def test_the_values_and_the_models_name_tell_what_a_name_names(values, model_name, profile):
    types = dict.fromkeys(["name", "phone", "street"], "text")

    rules = propose(types, samples={"name": values}, model_name=model_name)

    assert profile_of(rules).name == profile


def test_a_kind_that_the_host_has_set_is_kept():
    types = dict.fromkeys(["name", "line", "phone", "account.name"], "text")

    rules = propose(types, kinds={"line": "mobile", "phone": ""}, samples={"name": FIRMS})

    kinds = {rule.field: rule.kind for rule in rules.fields}
    assert kinds == {"name": "full_name", "line": "mobile", "account.name": "company"}


@pytest.mark.parametrize(
    ("street", "city", "confidence"),
    [
        ("9 Elm St, Apt 4", "Dunmore", "likely"),
        ("9 Elm Street Apt 5", "Dunmore", None),
        ("11 Elm Street Apt 4", "Dunmore", None),
        ("9 Elm Street Apt 4", "Denver", None),
    ],
)
def test_addresses_match_on_the_flat_but_are_not_merged_unattended(street, city, confidence):
    rules = propose({"street": "text", "city": "text"})
    home = {"street": "9 Elm Street #4", "city": "Dunmore"}

    assert explain_pair(rules, home, {"street": street, "city": city}).confidence == confidence


pieces = st.sampled_from(
    ["Quillon", "Inc", ",", "(", "II", "&", "x.com/", "@", "9", "株式会社", "#"]
)
values = st.text(max_size=12) | st.lists(pieces, max_size=4).map(" ".join)
records = st.dictionaries(st.sampled_from(FIELDS), values)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(records, records)
def test_any_two_organisations_score_the_same_in_either_order(one, two):
    forth, back = explain_pair(RULES, one, two), explain_pair(RULES, two, one)

    assert (forth.score, forth.confidence) == (pytest.approx(back.score), back.confidence)
