"""Signing out, keys that expire, and a user's page that another admin has overtaken."""

from orchestrator.engine.identity import users


def test_a_copied_cookie_stops_when_its_session_is_signed_out(site, admin):
    copy, elsewhere = site.visitor(), site.visitor("admin")
    copy.client.cookies.update(admin.client.cookies)
    assert copy.open("/dashboard/admin/users").response.url.path == "/dashboard/admin/users"
    admin.press(admin.open(), "Sign out")
    assert copy.open("/dashboard/admin/users").response.url.path == "/dashboard/sign-in"
    assert elsewhere.open("/dashboard/admin/users").response.url.path == "/dashboard/admin/users"
    assert admin.sign_in(admin.key.token).response.url.path == "/dashboard"


def test_a_session_ends_when_its_key_expires(site, admin, bench):
    bench.user("ann", "approver")
    typed = {"Expires": "2027-01-15T10:00", "zone": "Europe/Berlin"}
    page, ann = admin.press(admin.open("/dashboard/admin/users/ann"), "Create a key", typed), site.visitor()
    assert "No use recorded · expires 15 Jan 2027, 09:00 UTC" in page.text
    assert (
        ann.sign_in(next(word for word in page.text.split() if word.startswith("orc_"))).response.url.path
        == "/dashboard"
    )
    bench.now += 3600
    assert "key expired" in ann.open().text
    assert "Expired" in admin.open("/dashboard/admin/users/ann").text


def test_a_page_that_was_opened_earlier_restores_no_role(admin, bench):
    bench.user("ann", "finance", "legal")
    stale = admin.open("/dashboard/admin/users/ann")
    users.change(bench.engine, bench.admin, "ann", {"roles": ["legal"]})
    refused = admin.press(stale, "Save", {"Email": "ann@example.com"})
    assert (refused.code, refused.form("Save")["Roles"]) == ("conflict", "legal")
    admin.press(refused, "Save", {"Email": "ann@example.com"})
    ann = users.listed(bench.engine, bench.admin).items[1]
    assert (ann.roles, ann.email) == (["legal"], "ann@example.com")
