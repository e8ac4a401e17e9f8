"""What names and values are taken to mean."""

from datetime import date

import pytest

from crm_merge.schema.roles.by_name import roles_by_name
from crm_merge.schema.roles.consent import Consent, consent_in
from crm_merge.schema.roles.groups import find_groups
from merge_rules.placeholders import is_placeholder


def role(name, kind="boolean"):
    return roles_by_name({name: kind}, {})[name]


def sense(name, kind="boolean"):
    return (consent := role(name, kind).consent) and consent.sense


OPT_OUTS = """
    do_not_email DoNotCall DONOTCALL HASOPTEDOUTOFEMAIL HasOptedOutOfFax NEWSLETTER_OPTOUT__C dnc
    opted_out unsubscribed is_unsubscribed no_marketing no_mail noemail nocall dont_contact
    email_suppressed blacklisted marketing_disabled disable_emails exclude_from_mailings stop_sms
    deceased IS_DECEASED npsp__Deceased__c do_not_sell consent_withdrawn no_consent not_subscribed
    donotbulkemail donotpostalmail do_not_solicit gone_away mail_stop werbesperre never_email
    refuses_marketing email_blocked marketing_objection
"""
OPT_INS = """
    newsletter opt_in email_opt_in EMAILOPTIN OptedIn subscribed is_subscribed accepts_marketing
    ACCEPTSMARKETING marketing_consent consent gdpr_consent allow_marketing allow_emails can_email
    ok_to_call may_contact wants_newsletter receive_newsletter receives_promotions contactable
    marketing email_marketing marketing_emails send_newsletter sms_allowed email_ok
    agreed_to_marketing
    email_notifications on_mailing_list is_subscriber newsletter_subscription notifications_enabled
    contact_by_post share_with_partners double_opt_in permission_to_contact not_opted_out
"""
NEITHER = """
    is_active is_vip email_verified has_options adopted is_primary_contact newsletter_sent paid
    has_email notes_public annotated is_marketing_qualified on_call is_contact
"""


@pytest.mark.parametrize(
    ("names", "wanted"), [(OPT_OUTS, "opt_out"), (OPT_INS, "opt_in"), (NEITHER, None)]
)
def test_marketing_flags_are_known_under_many_names_and_in_both_senses(names, wanted):
    assert {name: sense(name) for name in names.split()} == dict.fromkeys(names.split(), wanted)


@pytest.mark.parametrize(
    ("name", "kind", "wanted"),
    [
        ("unsubscribed_at", "datetime", "opt_out"),
        ("date_of_death", "date", "opt_out"),
        ("Email Opt Out", "text", "opt_out"),
        ("sms_consent", "choice", "opt_in"),
        ("subscription_status", "text", "status"),
        ("lifecycle_stage", "text", "status"),
        ("subscribed_at", "datetime", None),
        ("opt_out_reason", "text", None),
        ("newsletter", "text", None),
        ("no_emails_sent", "integer", None),
        ("status", "integer", None),
    ],
)
def test_consent_in_other_types_of_field(name, kind, wanted):
    assert sense(name, kind) == wanted


def test_deceased_names_no_way_of_getting_in_touch():
    assert not consent_in("Deceased").about_contact
    assert consent_in("Do Not Contact").about_contact


@pytest.mark.parametrize(
    ("kind", "refusing", "others"),
    [
        (
            "opt_out",
            [True, 1, "Yes", "by phone", date(2020, 1, 1), ["post"]],
            [False, 0, "No", "N/A"],
        ),
        (
            "opt_in",
            [False, 0, "NO", "Withdrawn", "not_subscribed"],
            [True, "yes", "Not provided", ""],
        ),
        ("status", ["Unsubscribed", "OPTED_OUT", "Do not contact"], ["Declined", "No", "Active"]),
    ],
)
def test_which_values_refuse(kind, refusing, others):
    assert [v for v in (*refusing, *others, None) if Consent(kind).refuses(v)] == refusing


def test_secrets_are_known_by_name_but_not_facts_about_them():
    secrets = """password password_hash hashed_password PASSWORD old_pwd api_key apiKey token
        auth_token refresh_token client_secret totp_secret activation_key reset_code pin
        portal_pw smtp_pass jwt session_id magic_link unsubscribe_hash PORTAL_PIN"""
    others = "password_hint season_pass spin token_type secretary pin_code key credentials keyword"
    assert [n for n in f"{secrets} {others}".split() if role(n, "text").secret] == secrets.split()
    assert not role("has_password").secret
    assert not role("tokens", "integer").secret


@pytest.mark.parametrize(
    ("fields", "groups"),
    [
        ("street city postal_code capacity email_address", ["street city postal_code"]),
        ("line1 line2 line4 postcode state country", ["line1 line2 line4 postcode state country"]),
        (
            "BillingStreet BillingCity shipping_address shipping_address_zip city_shipping",
            ["BillingStreet BillingCity", "shipping_address shipping_address_zip city_shipping"],
        ),
        ("state country order_state", []),
        ("lat lng", ["lat lng"]),
        ("first_name last_name spouse_first_name", ["first_name last_name"]),
        (
            "$price price_currency $cost $weight currency",
            ["price price_currency", "cost currency"],
        ),
        ("$AnnualRevenue $Latitude CurrencyIsoCode", ["AnnualRevenue CurrencyIsoCode"]),
    ],
)
def test_the_parts_of_a_whole_are_found(fields, groups):
    kinds = {n.lstrip("$"): "decimal" if n[0] == "$" else "text" for n in fields.split()}
    found = {}
    for name, part in find_groups(kinds).items():
        found.setdefault(part.group, set()).add(name)
    assert sorted(map(sorted, found.values())) == sorted(sorted(g.split()) for g in groups)


@pytest.mark.parametrize(
    ("kind", "placeholders", "real"),
    [
        ("", ["N/A", "n / a", "Unknown", "[not provided]", "-", "?", "TBD"], ["NA", "0", "***"]),
        ("country", ["Unknown", "XX", "N/A"], ["NA", "NO", "Namibia"]),
        ("last_name", ["Unknown", "LNU", "."], ["Null", "NULL", "Na", "Blank", "Test", "王"]),
        ("first_name", ["FNU", "n/a", "(blank)", "Test"], ["Nan", "Nil", "X"]),
        ("job_title", ["NA", "none", "x"], ["PA", "CFO"]),
        (
            "email",
            ["noemail@noemail.com", "none@none.com", "noemail17@firm.example", "na@na.com", "none"],
            ["na@firm.example", "null@firm.example", "nora@nomad.example"],
        ),
        (
            "phone",
            ["555-555-5555", "+1 (000) 000-0000", "123-456-7890", "0", "n/a", "no phone"],
            ["202 555 0101", "+264 61 200 1111", "x204"],
        ),
        ("postal_code", ["00000", "99999", "XXXXX"], ["12345", "111 11", "999"]),
        ("birthdate", [date(1900, 1, 1), "1900-01-01", date(1970, 1, 1)], [date(1980, 1, 1)]),
        ("date", [date(1899, 12, 30), date.min], [date(1970, 1, 1), date.max]),
    ],
)
def test_what_a_placeholder_is_depends_on_the_field(kind, placeholders, real):
    assert [v for v in (*placeholders, *real) if is_placeholder(v, kind)] == placeholders
