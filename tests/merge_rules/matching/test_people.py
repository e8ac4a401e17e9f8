"""Invented pairs of people, from many cultures. Each is judged alone and among others."""

import pytest

from merge_rules.matching import Confidence, describe_sets, explain_pair, find_duplicates
from tests.merge_rules.matching.people import (
    HOME,
    MORE_RULES,
    RULES,
    Judge,
    learnt_from,
    person,
    rules_with,
    strangers,
    table_of,
)

BORN = {"birthdate": "1990-02-17"}
MOBILE = {"mobile": "202-555-0177"}
#: An address that does not say whose it is.
EMAIL = {"email": "bluejay77@gmail.com"}
EVERYTHING = HOME | BORN | MOBILE | EMAIL


def named(text, **values):
    """`First/Last`, or a whole name typed into one field."""
    first, slash, last = text.partition("/")
    return {"first_name": first, "last_name": last if slash else "", **values}


def both(one, two, shared, first=(), second=()):
    return named(one, **shared) | dict(first), named(two, **shared) | dict(second)


def same_name(shared, first=(), second=()):
    return both("Tom/Varga", "Tom/Varga", shared, first, second)


def by_phone(one, two, field="phone", **shared):
    return same_name(shared, {field: one}, {field: two})


#: Names that are two people's, whatever else their records share.
TWO_NAMES = [
    ("Kristen/Loomis", "Kirsten/Loomis"),
    ("Jayden/Price", "Jaylen/Price"),
    ("Ella/Price", "Emma/Price"),
    ("Maja/Berg", "Mara/Berg"),
    ("Hasan/Demir", "Hakan/Demir"),
    ("Hassan/Karim", "Hussein/Karim"),
    ("Amit/Shah", "Sumit/Shah"),
    ("Anita/Rao", "Ankita/Rao"),
    ("Yuki/Mori", "Yuko/Mori"),
    ("Min-jun/Kim", "Min-jung/Kim"),
    ("Ji Ho/Park", "Ji Hoon/Park"),
    ("Xiao Ming/Zhou", "Xiao Ping/Zhou"),
    ("Francesco/Neri", "Francesca/Neri"),
    ("Jean/Morel", "Jeanne/Morel"),
    ("René/Morel", "Renée/Morel"),
    ("Jean-Pierre/Morel", "Jean-Paul/Morel"),
    ("Jean/Morel", "Jean-Paul/Morel"),
    ("María José/Vidal", "José María/Vidal"),
    ("Ana Paula/Lima", "Ana Laura/Lima"),
    ("Abdul Rahman/Aziz", "Abdul Rahim/Aziz"),
    ("Alexander/Holt", "Alexandra/Holt"),
    ("Christian/Holt", "Christina/Holt"),
    ("Hùng/Nguyễn", "Hưng/Nguyễn"),
    ("Thanh/Trần", "Thành/Trần"),
    ("Zhou/Ming", "Zhou/Hong"),
    ("Nguyen/Van An", "Nguyen/Thi An"),
    ("Nguyen Van An", "Nguyen Thi An"),
    ("سمير/حداد", "سامر/حداد"),
    ("عمر/حداد", "عمرو/حداد"),
    ("حامد/حداد", "حميد/حداد"),
    ("伟/张", "薇/张"),
    ("李明", "李鸣"),
    ("明/张", "明/章"),
    ("민준/김", "민정/김"),
    ("裕子/山田", "優子/山田"),
    ("Саша/Иванов", "Саша/Иванова"),
    ("Sasha/Volkov", "Sasha/Volkova"),
    ("A./Kowalski", "A./Kowalska"),
    ("Nikola/Novák", "Nikola/Nováková"),
    ("Luis/Ortega Pérez", "Luis/Ortega López"),
    ("Luis/Ruiz Ortega", "Luis/Ortega Ruiz"),
    ("Luis Ortega Ruiz", "Luis Ortega Sanz"),
    ("Tom & Linda/Varga", "Tom/Varga"),
    ("Hans und Grete/Voss", "Hans/Voss"),
    ("Juan y María/Vidal", "Juan/Vidal"),
    ("Mr. and Mrs. Tom Varga", "Tom Varga"),
    ("Tom/Varga Family", "Tom/Varga"),
    ("Mr John/Pellew", "Mrs John/Pellew"),
    ("Mrs. John/Pellew", "John/Pellew"),
    ("Herr Kim/Voss", "Frau Kim/Voss"),
    ("Nur/bin Ahmad", "Nur/binti Ahmad"),
    ("Amos (and Sue)/Fox", "Amos/Fox"),
    ("Орлов Иван Петрович", "Орлов Иван Ильич"),
    ("Tom/Varga III", "Tom/Varga Jr."),
]
NEVER_CERTAIN = [
    *(both(one, two, EVERYTHING) for one, two in TWO_NAMES),
    # What a household or an office shares
    same_name(HOME),
    same_name(HOME | {"company": "Birch", "title": "Nurse", "email": "info@birch.example"}),
    *(
        same_name(HOME | {"email": address})
        for address in (
            *("vargas@gmail.com", "thevargas@birch.example", "varga.family@web.de"),
            *("familievarga@gmx.de", "famiglia.varga@libero.it", "losvarga@hotmail.es"),
            *("tomandlinda@aol.com", "lindaandtomvarga@aol.com", "varga77@yahoo.com"),
            *("tomnlinda@aol.com", "tom.linda.varga@aol.com", "vargafarm@gmail.com"),
            *("birch@birch.example", "infouk@birch.example", "us@thevargas.example"),
            *("linda.varga@gmail.com", "sales.uk@birch.example", "segreteria@birch.example"),
        )
    ),
    by_phone("+44 20 7946 0958", "020 7946 0958", "mobile"),
    by_phone("030 901820", "030 901820", "mobile", country="Germany"),
    by_phone("1-800-640-2000", "800 640 2000", "mobile"),
    by_phone("202-555-0177 x4", "202-555-0177", "mobile"),
    by_phone("4.91512E+12", "4.91512E+12", "mobile"),
    by_phone("+1 740 012 3456", "+44 7400 123456", "mobile"),
    *(
        same_name(HOME, {"email": "tom.varga@birch.example"}, {"email": f"{other}@birch.example"})
        for other in ("tom.varga2", "tom.a.varga", "tomavarga", "tomvarga", "to.varga", "tom.varg")
    ),
    same_name({}, MOBILE, {"phone": MOBILE["mobile"], "mobile": "415-555-0134"}),
    same_name(HOME | {"birthdate": "1950-01-01"}),
    same_name(BORN, {"city": "Leeds", "email": "a@a.example"}, {"city": "Truro"}),
    # What speaks against a pair
    same_name(EVERYTHING, {"gender": "M"}, {"gender": "Female"}),
    same_name(EVERYTHING, {"gender": "männlich"}, {"salutation": "Frau"}),
    same_name(EVERYTHING, {"title": "Mr."}, {"title": "Mrs."}),
    same_name(EVERYTHING, {"salutation": "Mr & Mrs"}, {"salutation": "Mr"}),
    same_name(EVERYTHING, {"middle_name": "Alan"}, {"middle_name": "B."}),
    same_name(HOME | EMAIL, {"birthdate": "1960-02-17"}, BORN),
    same_name(HOME | EMAIL | MOBILE, {"suffix": "Jr."}),
    *(
        both(f"Tom/Varga {generation}", "Tom/Varga", HOME | EMAIL)
        for generation in ("V", "the Third", "jun.", "d. J.", "(son)")
    ),
    same_name(EMAIL, {"salutation": "Pan"}, {"salutation": "Pani"}),
    same_name({"email": "radiology@birch.example"}, {"title": "Nurse"}, {"title": "Physician"}),
    same_name(MOBILE, {"email": "tv1951@aol.com"}, {"email": "tommy89@gmail.com"}),
    both("Mike/Holt", "Mike/Quill", MOBILE | {"email": "birchroofing@gmail.com"}),
    both("Aaron/Holt", "Erin/Holt", MOBILE),
    both("Jack/Holt", "John/Holt", MOBILE | BORN),
    both("Pan A./Nowak", "Pani A./Nowak", MOBILE),
    both("I Made/Arta", "Ni Made/Arta", MOBILE),
    both("Carlos/Vidal (h)", "Carlos/Vidal", MOBILE),
    both("Thomas/Mathew", "Mathew/Thomas", MOBILE | HOME),
    by_phone("919845010000", "919845010000", "mobile"),
    by_phone("447712000000", "447712000000", "mobile"),
    both("João/Silva Filho", "João/Silva", HOME | EMAIL),
    both("João Silva Neto", "João Silva", HOME | EMAIL),
    by_phone("202-555-0177", "202-555-0178", "mobile", **EMAIL),
    by_phone("+44 7400 123456", "+44 7700 654321", "mobile", **EMAIL),
    by_phone("+49 151 23456789", "+49 171 98765432", **EMAIL),
    by_phone("202-555-0100 x12", "202-555-0100 ext. 31", **EMAIL),
    *(
        same_name(BORN, {"street": one}, {"street": two})
        for one, two in (
            ("9 Elm Street Apt 4B", "9 Elm St #12F"),
            ("Flat 2, 9 Elm Street", "Flat 3, 9 Elm Street"),
            ("2/9 Elm Street", "3/9 Elm Street"),
            ("Ringstraße 5/3", "Ringstraße 5/12"),
            ("Calle Mayor 5, 3º B", "Calle Mayor 5, 4º A"),
        )
    ),
    same_name(BORN, {"street": "9 Elm St Apt 4"}, {"street": "9 Elm St", "street2": "Unit 7"}),
    # Twins share a date of birth, so it cannot vouch for a name that is only alike.
    both("Katherine/Holt", "Katheirne/Holt", HOME | BORN),
    both("Elizabeth/Holt", "Beth/Holt", HOME | BORN),
    both("K./Holt", "Karen/Holt", HOME | BORN | EMAIL),
]
CERTAIN = [
    same_name(EMAIL),
    same_name(BORN),
    same_name({}, {"email": "tom.varga@birch.example"}, {"email": "tom.vagra@birch.example"}),
    same_name(EMAIL, {"salutation": "Mr."}, {"gender": "male"}),
    same_name(EMAIL, {"salutation": "Dr."}, {"salutation": "Mr."}),
    same_name(EMAIL, HOME, {"street": "3 Other Road", "city": "York", "phone": "202-555-0999"}),
    same_name(HOME | BORN, {"suffix": "Jr."}),
    same_name(EMAIL, {"street": "9 Elm St Apt 4B"}, {"street": "9 Elm Street", "street2": "#4-B"}),
    by_phone("+44 7400 123456", "07400 123456"),
    by_phone("0151 23456789", "0151/23456789", country="Deutschland"),
    by_phone("8 916 123-45-67", "+7 916 1234567", "mobile"),
    by_phone("+52 1 55 1234 5678", "55 1234 5678", "mobile"),
    by_phone("(11) 8765-4321", "+55 11 98765-4321", "mobile"),
    by_phone("011 15 4781-2096", "+54 9 11 4781 2096", "mobile"),
    by_phone("919845012763", "098450 12763", "mobile"),
    by_phone("138 0013 8000", "+86 138 0013 8000", "mobile"),
    by_phone("06 30 123 4567", "+36 30 123 4567", "mobile"),
    by_phone("011 44 7400 123456", "+447400123456", "mobile"),
    both("José/García", "JOSE/GARCIA", EMAIL),
    both("Jürgen/Müller", "Jürgen/Mueller", EMAIL),
    both("Nia Voss, PMP, CSM", "Dr. Nia Voss", EMAIL),
    both("Nia/Voss, CPA", "Nia/Voss", EMAIL),
    both("Robert/Holt", "Bob/Holt", MOBILE),
    both("Katarzyna/Nowak", "Kasia/Nowak", MOBILE),
    both("Katherine/Holt", "Katheirne/Holt", {"email": "kholt@birch.example"}),
    both("Sandra/Holt", "Sandra/Holt", {"email": "sandra@birch.example"}),
    both("Alexander/Holt", "Alexander/Holt", {"email": "alexanderholt@gmail.com"}),
    both("Sam/Holt", "Sam/Holt", {"email": "holts@birch.example"}),
    both("Ana/Holt", "Ana/Quill", {"email": "ana.holt@birch.example"}),
    both("Luis/Ortega Gil", "Luis/Ortega", EMAIL),
    both("王小明", "小明/王", EMAIL),
    both("عمر/حداد", "عمر حداد", EMAIL),
    both("이민호", "민호/이", EMAIL),
    both("田中一", "一/田中", MOBILE | EMAIL),
    both("Jörg/Müller", "Joerg/Mueller", MOBILE),
    both("Philip/Holt", "Phillip/Holt", MOBILE),
    both("أحمد/حداد", "احمد/حداد", EMAIL),
]
AT_LEAST_LIKELY = [
    *(
        both(one, two, EMAIL)
        for one, two in (
            ("يوسف/الحداد", "Youssef/Haddad"),
            ("فاطمة/الزهراني", "Fatima/Al-Zahrani"),
            ("خالد/عبدالله", "Khaled/Abdullah"),
            ("רחל/כהן", "Rachel/Cohen"),
            ("Юрий/Щербаков", "Yuri/Shcherbakov"),
            ("Евгений/Жуков", "Eugene/Joukov"),
            ("Γιώργος/Παπαδόπουλος", "George/Papadopoulos"),
            ("राहुल/शर्मा", "Rahul/Sharma"),
            ("이민호", "Minho/Lee"),
            ("太郎/山田", "Taro/Yamada"),
            ("陳大文", "Tai Man/Chan"),
            ("สมชาย/ใจดี", "Somchai/Jaidee"),
            ("Muhammad/Yusuf", "Mohamed/Yousef"),
            ("Paco/Vidal", "Francisco/Vidal Gil"),
            ("Sasha/Volkov", "Aleksandr/Volkov"),
            ("Giuseppe/Neri", "Joseph/Neri"),
            ("Wei/Zhang", "Zhang/Wei"),
            ("Mira/Voss", "Mira/Alder"),
        )
    ),
    *(
        both(one, two, HOME)
        for one, two in (
            ("Gwen/Ives (née Porter)", "Gwen/Porter"),
            ("Gwen Ives, née Porter", "Gwen/Porter"),
            ("Anke/Voss geb. Lind", "Anke/Lind"),
            ("Gwen/Ives (Porter)", "Gwen/Porter"),
            ("Gwen Porter Ives", "Gwen/Porter"),
            ("Gwen/Ives-Li", "Gwen/Li"),
            ("Luis Ortega Gil", "Luis/Ortega"),
            ("Dr. med. Nia/Voss", "Nia Voss, MSc (Hons)"),
            ("Nia Voss, Attorney at Law", "Nia/Voss"),
            ("Jan/Berg, van der", "Jan/van der Berg"),
            ("Wei (David)/Chen", "David/Chen"),
            ("María del Carmen/Ruiz", "Carmen/Ruiz"),
            ("Волков Дмитрий Иванович", "Дмитрий/Волков"),
            ("Beppe/Neri", "Giuseppe/Neri"),
            ("Sepp/Huber", "Josef/Huber"),
            ("Дмитрий/Волков", "Dmitry/Volkov"),
            ("محمود/حداد", "Mahmoud/Haddad"),
        )
    ),
    both("Gwen/Ives", "Gwen/Porter", HOME, {"maiden_name": "Porter"}),
    both("", "", HOME, {"company": "Birch Trust"}, {"company": "The Birch Trust"}),
]
AT_LEAST_POSSIBLE = [
    both("Tom/Alder", "Mira/Voss", EMAIL),
    both("Grace/Lee", "秀英/李", EMAIL),
    both("Tom/Varga Jr.", "Tom/Varga Sr.", EMAIL),
    both("Tom/Alder", "Mira/Voss", EMAIL, BORN | {"gender": "M"}, {"birthdate": "1955-11-03"}),
]


@pytest.fixture(scope="module")
def judge():
    return Judge(MORE_RULES, strangers(800, city="Dunmore"))


def test_two_people_are_never_certain(judge):
    assert judge.outside(NEVER_CERTAIN, None, "possible", "likely") == []


def test_a_name_with_something_personal_and_nothing_against_it_is_certain(judge):
    assert judge.outside(CERTAIN, "certain") == []


def test_another_form_of_a_name_is_at_least_likely(judge):
    assert judge.outside(AT_LEAST_LIKELY, "likely", "certain") == []


def test_one_personal_email_is_a_possible_set_whatever_the_names(judge):
    assert judge.outside(AT_LEAST_POSSIBLE, "possible", "likely") == []


def test_two_people_are_not_certain_through_a_record_that_fits_both():
    own = {"email": "tom.varga@birch.example"}
    records = [person("Tom Varga", **own, mobile=m) for m in ("202-555-0177", "", "415-555-0134")]

    assert [found.confidence for found in find_duplicates(RULES, records)] == [Confidence.LIKELY]


def test_a_relative_on_the_same_mobile_is_left_out_of_a_certain_set():
    records = [person(name, **MOBILE) for name in ("Kasia Nowak", "Katarzyna Nowak", "Marek Nowak")]

    assert [(c.members, c.confidence) for c in find_duplicates(RULES, records)] == [
        ((0, 1), "certain")
    ]


@pytest.mark.parametrize("copies", [2, 3, 12])
@pytest.mark.parametrize("others", [0, 800])
def test_copies_are_not_namesakes(copies, others):
    (found,) = find_duplicates(RULES, [person("Mira Voss")] * copies + strangers(others))

    assert (len(found.members), found.confidence) == (copies, "likely")


def test_a_sentence_says_what_agrees_and_what_keeps_a_pair_from_certain():
    pair = same_name(HOME | EMAIL, MOBILE | {"title": "Nurse"}, {"mobile": "415-555-0134"})

    assert explain_pair(RULES, *pair).sentence() == (
        "Same name, email, phone, street and city. Not certain: The mobile numbers differ."
    )


def test_a_sentence_says_when_an_email_is_not_taken_for_a_persons_own():
    assert explain_pair(RULES, *same_name({"email": "vargas@gmail.com"})).sentence() == (
        "Same name and email. "
        "Not certain: The email address may be a family's, an office's or someone else's."
    )


def test_a_field_that_weighs_nothing_proves_nothing():
    explanation = explain_pair(rules_with(mobile={"weight": 0}), *same_name(MOBILE))

    assert (explanation.confidence, explanation.summary.same) == ("likely", ("name",))


def test_a_sets_sentence_names_a_conflict_between_any_two_of_its_records():
    records = [named("Kim/Varga", **EMAIL, gender=gender) for gender in ("M", "", "F")]
    records += both("Robert/Holt", "Bob/Holt", MOBILE)

    sentences = describe_sets(
        table_of(records, rules=MORE_RULES),
        learnt_from([]),
        [[0, 1, 2], [3, 4], [0]],
        gettext=str.lower,
    )

    assert sentences == [
        "same name and email. not certain: the genders or salutations differ.",
        "same last name and mobile. similar first name.",
        "",
    ]
