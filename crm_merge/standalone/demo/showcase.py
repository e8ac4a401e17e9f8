"""Invented duplicates that demonstrate every merge strategy, and the rules that they need."""

from datetime import date
from typing import Any

from crm_merge.contacts.rules import DEFAULT_RULES, EARLIEST_FIRST, LATEST_FIRST
from crm_merge.standalone.demo.people import Values, moment

# Name, label, type.
CUSTOM_FIELDS = [
    ("lifetime_value", "Lifetime value", "decimal"),
    ("satisfaction", "Satisfaction (1-10)", "decimal"),
    ("first_order", "First order", "date"),
    ("identity_checked", "Identity checked", "boolean"),
    ("account_trail", "Account trail", "text"),
    ("interests", "Interests", "list"),
    ("loyalty_tier", "Loyalty tier", "text"),
]

# The default rules plus rules for the custom fields, so a real file merges the same under both.
RULES: dict[str, Any] = {
    **DEFAULT_RULES,
    "rules": [
        *DEFAULT_RULES["rules"],
        {"name": "Lifetime value", "fields": ["lifetime_value"], "strategy": "sum"},
        {"name": "Satisfaction", "fields": ["satisfaction"], "strategy": "average"},
        {"name": "First order", "fields": ["first_order"], "strategy": "min"},
        {"name": "Identity checked", "fields": ["identity_checked"], "strategy": "all_true"},
        {"name": "Interests", "fields": ["interests"], "strategy": "merge_all_values"},
        {
            "name": "Account trail",
            "fields": ["account_trail"],
            "strategy": "append",
            "delimiter": " > ",
            "priority": EARLIEST_FIRST,
        },
        {
            "name": "Loyalty tier",
            "fields": ["loyalty_tier"],
            "strategy": "always_replace",
            "priority": LATEST_FIRST,
        },
    ],
}


def _records(shared: Values, *differences: Values) -> list[Values]:
    """One person's records, entered a year apart."""
    return [
        {"created_at": moment(year, 3, 9), "updated_at": moment(year, 11, 2), **shared, **own}
        for year, own in enumerate(differences, 2021)
    ]


EVERY_STRATEGY = _records(
    {"last_name": "Ashworth", "company": "Lantern Optics", "birthdate": date(1984, 6, 17)},
    {
        "first_name": "M.",
        "email": "marguerite.ashworth@example.com",
        "phone": "(617) 555-0101",
        "country": "US",
        "behavior_score": 12,
        "tags": "customer|newsletter",
        "notes": "Prefers calls before noon.",
        "owner": "Team East",
        "custom": {
            "lifetime_value": "1250.00",
            "satisfaction": "7",
            "first_order": "2021-05-20",
            "identity_checked": True,
            "account_trail": "Trial",
            "interests": ["lenses"],
            "loyalty_tier": "Bronze",
        },
    },
    {
        "first_name": "Marguerite",
        "email": "Marguerite.Ashworth@example.com",
        "phone": "+1 617 555 0101",
        "title": "Buyer",
        "street": "48 Harbor Street",
        "city": "Boston",
        "state": "MA",
        "postal_code": "02110",
        "country": "US",
        "latitude": 42.357,
        "longitude": -71.051,
        "behavior_score": 64,
        "email_opt_out": True,
        "tags": "vip|customer",
        "custom": {
            "lifetime_value": "480.50",
            "satisfaction": "9",
            "first_order": "2020-12-04",
            "identity_checked": False,
            "account_trail": "Standard",
            "interests": ["lenses", "coatings"],
        },
    },
    {
        "first_name": "Marguerite",
        "email": "m.ashworth@example.org",
        "phone": "617.555.0101",
        "title": "Director of Purchasing",
        "behavior_score": 40,
        "notes": "Met at the spring fair. Wants a quote for 200 units.",
        "owner": "Key Accounts",
        "custom": {"account_trail": "Enterprise", "loyalty_tier": "Gold"},
    },
)

TWO_PHONES = _records(
    {"email": "joao.pena@example.net", "company": "Marigold Print", "birthdate": date(1979, 2, 3)},
    {"first_name": "João", "last_name": "Peña", "phone": "(303) 555-0102", "is_active": False},
    {"first_name": "Joao", "last_name": "Pena", "phone": "(303) 555-0103", "do_not_call": True},
)

NICKNAME = _records(
    {"last_name": "Tremblay", "company": "Northlight Boats", "phone": "(503) 555-0104"},
    {"first_name": "Robert", "email": "robert.tremblay@example.com", "title": "Founder"},
    {"first_name": "Bob", "email": "bob@example.net", "lead_source": "Trade show"},
)

# Each record has a different status in the same campaign, so a person must choose one.
HELD = _records(
    {"first_name": "Priyanka", "last_name": "Oyelaran", "email": "p.oyelaran@example.com"},
    {"phone": "(312) 555-0105", "company": "Saffron Labs", "title": "Engineer"},
    {"phone": "312-555-0105", "company": "Saffron Labs Inc."},
)
