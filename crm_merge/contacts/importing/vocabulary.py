"""What CRMs, address books and people call the fields of a contact, a lead and an account.

Each field has its other headers in their plain form, the likeliest first. `translations` reduces
other languages and word orders to these.
"""

import re

from crm_merge.imports.vocabulary import FULL_NAME

_SHARED = {
    "tags": "tag labels label categories groupmembership",
    "notes": "note description comments comment",
    "created_at": "createddate createdate createdtime personcreated organizationcreated created"
    " datecreated createdon creationdate dateadded addtime",
    "updated_at": "lastmodifieddate modifiedtime updatetime lastchanged lastmodified modifiedon"
    " donotmodifymodifiedon modified datemodified lastupdated updated systemmodstamp",
    "set_id": "",
}
_PHONES = (
    "phonenumber businessphone phonework workphone phone1value phone1 primaryphone mainphone"
    " telephone telephone1 telephonenumber tel officephone directphone contactphone businessphone1"
    " homephone phonehome companymainphone businessphone2 homephone2 otherphone phoneother"
    " phone2value phone2 phone3value phoneno telno contactnumber contactno"
)
_FIRM = {
    "website": "websiteurl companywebsite companydomainname domain domainname webpage url homepage",
    "industry": "industrycode sector",
    "employees": "numberofemployees noofemployees employeecount headcount",
    "annual_revenue": "revenue",
}

CONTACT = _SHARED | {
    "external_id": "id recordid contactid recordidcontact leadid personid euid leid vid vcarduid"
    " hsobjectid contactid18 casesafeid donotmodifycontact donotmodifylead",
    "first_name": "givenname forename first fname",
    "middle_name": "additionalname middle middleinitial",
    "last_name": "familyname surname last lname",
    "suffix": "namesuffix",
    FULL_NAME: "name contactname personname leadname customername displayname",
    "email": "emailaddress primaryemail email1value email1 email1address emailaddress1 emailwork"
    " workemail businessemail contactemail personemail emailid mail emailhome homeemail"
    " personalemail emailother",
    "other_email": "secondaryemail email2value email2address email2 emailaddress2 alternateemail"
    " alternativeemail secondaryemail1 additionalemailaddresses additionalemail email3value"
    " email3address email3 emailaddress3 secondaryemail2 businessemail2 homeemail2",
    "phone": _PHONES,
    "mobile": "mobilephone mobilephonenumber mobilenumber phonemobile cellphone cell cellnumber"
    " personmobilephone smsphonenumber mobileno mobile1 primarymobile businessmobile homemobile"
    " mobile2 othermobile",
    "company": "companyname accountname organizationname organization1name organization"
    " organisation organisationname associatedcompany associatedcompanyprimary"
    " primaryassociatedcompany companyaccount accountnameaccountname parentcustomeridname employer"
    " businessname defaultaddresscompany account",
    "title": "jobtitle organizationtitle organization1title position designation",
    "birthdate": "birthday dateofbirth dob",
    "lead_source": "personsource",
    "email_opt_out": "hasoptedoutofemail unsubscribedfromallemail hsemailoptout"
    " personhasoptedoutofemail optedoutofemail donotemail unsubscribed optedout optout",
    "do_not_call": "persondonotcall dnc",
    "owner": "contactowner leadowner ownername contactownerfullname leadownerfullname ownerid",
    "reports_to": "reportstoid reportingtoid",
}
LEAD = (
    {name: aliases for name, aliases in CONTACT.items() if name != "reports_to"}
    | _FIRM
    | {"status": "leadstatus statusreason", "rating": "leadrating"}
    | {"external_id": "id recordid leadid leadid18 casesafeid donotmodifylead hsobjectid"}
)
ACCOUNT = (_SHARED | _FIRM) | {
    "external_id": "id recordid accountid companyid recordidcompany organizationid hsobjectid"
    " accountid18 casesafeid donotmodifyaccount",
    "name": "accountname companyname organizationname organisationname company organization"
    " organisation account businessname legalname",
    "phone": _PHONES,
    "type": "accounttype companytype relationshiptype",
    "account_number": "accountno customernumber",
    "owner": "accountowner companyowner ownername accountownerfullname ownerid",
    "parent": "parentid parentaccountid parentcompanyid parentcompanyids hsparentcompanyid",
}

#: These fill `phone` in a file that has no likelier column for it, and otherwise `other_phone`.
SECOND_PHONES = [
    *("otherphone", "phoneother", "otherphonenumber", "personotherphone", "secondaryphone"),
    *("secondphone", "alternatephone", "alternativephone", "altphone", "additionalphone"),
    *("phone2", "phonenumber2", "telephone2", "homephone", "phonehome", "homephonenumber"),
    *("personhomephone", "businessphone2", "homephone2"),
]

#: Headers whose column is an email or a phone only if its values say so.
VAGUE = {"", "contact", "contactinfo", "contactdetails", "address", "number", "electronicaddress"}
VAGUE |= {"business", "home", "other", "primary"}

#: A column of phones that the column before it labels.
LABELLED_PHONE = re.compile(r"(phone\d+)value")

#: The labels of the custom fields for the values that did not fit, each with the fields concerned.
OVERFLOWS = {
    "More emails": ("email", "other_email"),
    "More phones": ("phone", "mobile", "other_phone"),
}

ADDRESS_PARTS = ("street", "street2", "city", "state", "postal_code", "country")
#: Whose address can be the record's own, the likeliest first.
OWN_ADDRESSES = [
    *("", "mailing", "personmailing", "mailingaddress", "address1", "primary", "primaryaddress"),
    *("postal", "address", "defaultaddress", "business", "businessaddress", "work", "workaddress"),
    *("office", "billing", "billingaddress", "home", "homeaddress", "shipping", "shippingaddress"),
]
#: In an address book, a person who has only one of these addresses gets it as their own.
BOOK_ADDRESSES = ["business", "work", "home", "address1", "address2", "address3"]

#: Columns that hold a part of one value, and the part that each holds.
PARTS = {
    word: part
    for part, words in {
        "birth_year": "birthyear yearofbirth birthdayyear birthdateyear dobyear",
        "birth_month": "birthmonth monthofbirth birthdaymonth birthdatemonth dobmonth",
        "birth_day": "birthday dayofbirth birthdayday birthdateday dobday",
        "house_number": "housenumber houseno streetnumber streetno buildingnumber hausnummer",
        "last_name_prefix": "lastnameprefix surnameprefix",
        "second_last_name": "secondlastname secondsurname",
        "dial_code": "phonecountrycode dialcode diallingcode dialingcode countrycallingcode",
        "area_code": "areacode phoneareacode vorwahl",
    }.items()
    for word in words.split()
}

#: A product is recognised by all the headers of any one of its entries.
PRODUCTS = {
    "vCard": "vcarduid",
    "Google": "email1value, phone1value, givenname groupmembership, phoneticfirstname",
    "Outlook": "emaildisplayname, email2address, businesscountryregion, businessphone homephone2,"
    " businessstreet3 homestreet3",
    "Mailchimp": "memberrating, euid leid, optintime confirmtime",
    "Pipedrive": "personcreated, emailwork emailhome, phonework phonemobile",
    "Zoho": "contactownerid, leadownerid, accountownerid recordid, accountnameid, unsubscribedmode,"
    " createdtime modifiedtime",
    "Dynamics": "donotmodifyrowchecksum, emailaddress1 telephone1, address1line1 telephone1",
    "HubSpot": "recordid createdate, recordid phonenumber, marketingcontactstatus,"
    " unsubscribedfromallemail, recordidcontact, primaryassociatedcompanyid, companydomainname",
    "Salesforce": "hasoptedoutofemail, systemmodstamp, accountid ownerid, mailingzippostalcode,"
    " mailingstateprovince, id mailingpostalcode, contactid accountname, leadid leadowner,"
    " billingzippostalcode, id billingpostalcode, id numberofemployees ownerid, id isconverted,"
    " accountid accountowner, companyaccount leadowner, accountowner billingstateprovince",
}


def as_written_label(label: str) -> str:
    """Return the label of the custom field for a column's cells that could not be read."""
    return f"{label[:200]} (as written)"
