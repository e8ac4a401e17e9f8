def test_a_user_who_is_not_staff_can_log_in(client, django_user_model):
    django_user_model.objects.create_user("reviewer", password="a long passphrase")

    response = client.post(
        "/accounts/login/", {"username": "reviewer", "password": "a long passphrase"}
    )

    assert response.url == "/dedupe/"


def test_the_login_page_leads_on_to_the_page_that_was_asked_for(page, admin_user):
    page.goto("/accounts/login/?next=/admin/auth/")
    page.get_by_label("Username").fill("admin")
    page.get_by_label("Password").fill("password")

    page.get_by_role("button", name="Log in").click()

    page.wait_for_url("**/admin/auth/")
    assert "Authentication" in page.title()
