"""The Import page in Chromium, with a real worker."""

from playwright.sync_api import expect

from crm_merge.contacts.models import Contact
from tests.browser.tools import faults_of
from tests.contacts.test_upload import TWINS
from tests.host.tools import PERMISSIONS, make_user
from tests.views.tools import url


def test_a_file_goes_from_upload_to_its_duplicates(page, log_in, worker):
    log_in(make_user("ana", *PERMISSIONS))
    page.set_viewport_size({"width": 375, "height": 900})
    page.goto(url("import"))
    faults = faults_of(page)

    file = {"name": "fair.csv", "mimeType": "text/csv", "buffer": TWINS.encode("utf-16")}
    page.get_by_label("File", exact=True).set_input_files(file)
    page.get_by_role("button", name="Upload").click()
    page.get_by_label("Post", exact=True).select_option("email")
    faults += faults_of(page)
    page.get_by_role("button", name="Import the contacts").click()
    expect(page.get_by_text("1 set of duplicates is waiting")).to_be_visible(timeout=60_000)
    faults += faults_of(page)
    page.get_by_role("link", name="Review the duplicates").click()

    expect(page.get_by_role("link", name="Mira Holt").first).to_be_visible()
    assert set(Contact.objects.values_list("email", flat=True)) == {"mira@example.com"}
    assert faults == []
