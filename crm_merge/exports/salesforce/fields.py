"""Salesforce's objects, and the API names behind the headers of its files."""

import re

from crm_merge.imports.source_ids import salesforce_object

OBJECTS = {"001": "Account", "003": "Contact", "00Q": "Lead"}
#: The standard opt-outs, by the names of our own fields.
OPT_OUTS = {"email_opt_out": "HasOptedOutOfEmail", "do_not_call": "DoNotCall"}
STANDARD_OPT_OUTS = (*OPT_OUTS.values(), "HasOptedOutOfFax")

# Each line is an API name and the English labels that reports and list views give it.
_ALL = """
    Phone
    Fax
    Description
    OwnerId: Owner ID
    RecordTypeId: Record Type ID
"""
_PEOPLE = """
    Salutation
    FirstName
    MiddleName
    LastName
    Suffix
    Title
    Email
    MobilePhone: Mobile
    LeadSource
    Pronouns
    GenderIdentity
    HasOptedOutOfEmail: Email Opt Out
    HasOptedOutOfFax: Fax Opt Out
    DoNotCall
    EmailBouncedReason
    EmailBouncedDate
"""
_COMPANIES = """
    Website
    Industry
    Rating
    AnnualRevenue
    NumberOfEmployees: Employees, No. of Employees
"""
_OWN = {
    "Account": """
        Name: Account Name
        Type: Account Type
        ParentId: Parent Account ID
        Phone: Account Phone
        Fax: Account Fax
        Description: Account Description
        Rating: Account Rating
        OwnerId: Account Owner ID
        Site: Account Site
        Sic: SIC Code
        SicDesc: SIC Description
        AccountNumber
        AccountSource
        Ownership
        TickerSymbol
    """,
    "Contact": """
        AccountId
        ReportsToId
        Phone: Business Phone
        Fax: Business Fax
        Description: Contact Description
        OwnerId: Contact Owner ID
        HomePhone
        OtherPhone
        AssistantName: Assistant, Assistant's Name
        AssistantPhone: Asst. Phone
        Department
        Birthdate
    """,
    "Lead": """
        Company: Company / Account
        Status: Lead Status
        OwnerId: Lead Owner ID
    """,
}
_ADDRESS = """
    {0}Street
    {0}City
    {0}State: {0} State/Province, {0} State/Province (text only)
    {0}StateCode: {0} State/Province Code
    {0}PostalCode: {0} Zip/Postal Code
    {0}Country: {0} Country (text only), {0} Country/Territory
    {0}CountryCode: {0} Country/Territory Code
    {0}Latitude
    {0}Longitude
    {0}GeocodeAccuracy
"""
_SHARED = {
    "Account": _COMPANIES + _ADDRESS.format("Billing") + _ADDRESS.format("Shipping"),
    "Contact": _PEOPLE + _ADDRESS.format("Mailing") + _ADDRESS.format("Other"),
    "Lead": _PEOPLE + _COMPANIES + _ADDRESS.format(""),
}
_CUSTOM = re.compile(r"[A-Za-z]\w*__(c|pc|s)", re.ASCII | re.IGNORECASE)
_CODE = re.compile(r"(\w*(?:State|Country))Code")
_NEVER_WRITTEN = re.compile(
    r"(account|contact|lead)?(id|owner)|isdeleted|masterrecordid|systemmodstamp|name|accountname"
    r"|(created|lastmodified|lastactivity|lastviewed|lastreferenced)(date|by|byid)?|photourl"
    r"|isconverted|converted(date|accountid|contactid|opportunityid)"
)


def plain_header(header: str) -> str:
    """Normalise a header. Underscores stay, so a custom `Name__c` is not taken for `Name`."""
    return re.sub(r"\W", "", header.lower())


def _names_by_header(table: str) -> dict[str, str]:
    names: dict[str, str] = {}
    for line in filter(str.strip, table.splitlines()):
        name, _colon, labels = line.strip().partition(": ")
        names |= {plain_header(header): name for header in (name, *labels.split(", ")) if header}
    return names


_STANDARD = {kind: _names_by_header(_ALL + _SHARED[kind] + own) for kind, own in _OWN.items()}


def object_of(record_id: str) -> str:
    """Return "Account", "Contact" or "Lead", or "" for any other id."""
    return OBJECTS.get(salesforce_object(record_id), "")


def field_name(kind: str, header: str) -> str:
    """Return the API name of a header, or else the header, which the script looks up in the org."""
    return header if is_related(header) else _STANDARD[kind].get(plain_header(header), header)


def is_known(kind: str, name: str) -> bool:
    """Return whether this is the API name of a writable standard field, or of a custom one."""
    return _STANDARD[kind].get(plain_header(name)) == name or bool(_CUSTOM.fullmatch(name))


def is_related(header: str) -> bool:
    return bool(re.fullmatch(r"\w+(\.\w+)+|[\w ]+: .+", header))


def is_compared(kind: str, name: str) -> bool:
    """Return whether the column can show that someone has edited the record."""
    return is_known(kind, name) or not (
        is_related(name) or _NEVER_WRITTEN.fullmatch(plain_header(name))
    )


def text_of_code(name: str) -> str:
    """Return `MailingState` for `MailingStateCode`, and "" for a field that is no such code."""
    return code[1] if (code := _CODE.fullmatch(name)) else ""
