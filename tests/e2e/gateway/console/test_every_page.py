"""What holds on all pages: sign-in, roles, failures, text that stays text, and accessibility."""

import json
import uuid
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from remit.local.sign_in import link
from tests.e2e.gateway.console.browsing import PHONE, press

MARKUP = "<img src=/marked-up onerror=alert(1)><b>bold</b>"
EVERYONES = ["Approvals", "Tasks", "Fleets", "Schedules"]


def menu(page):
    return page.get_by_role("navigation", name="Pages").get_by_role("link")


def test_the_link_signs_in_and_the_local_user_acts_as_an_approver(stack, client, visit):
    task = client.run("docker", 'ship {"container": 1, "tonnes": 1}')
    page = visit(None)
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    page.goto(link(stack.settings.gateway_url, stack.settings.require("local_key")))
    expect(page.get_by_role("heading", name="Approvals")).to_be_visible()
    assert "sign-in" not in page.url

    page.goto(f"/#/approvals/{task.requests[0].request_id}")
    press(page, "Act as…")
    page.get_by_label("Name").fill("prüfer 1")
    press(page, "Switch")
    expect(page.get_by_role("banner")).to_contain_text("prüfer 1")
    press(page, "Approve")
    expect(page.get_by_text("Policy agreed")).to_be_visible()
    assert client.wait(task).tool_invocations[0].approved_by == ["prüfer 1"]
    press(page, "Sign out")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_a_key_signs_in_to_the_page_that_was_asked_for_until_it_is_revoked(client, visit, key_of):
    page, key = visit(None, "tasks"), key_of("auditor")
    page.get_by_label("API key").fill("mistyped")
    press(page, "Sign in")
    expect(page.get_by_role("alert")).to_be_visible()
    page.get_by_label("API key").fill(key.key)
    press(page, "Sign in")
    expect(page.get_by_role("heading", name="Tasks")).to_be_visible()
    assert key.key not in page.evaluate(
        "JSON.stringify([localStorage, sessionStorage, document.cookie])"
    )

    client.revoke_key(key.name)
    expect(page.get_by_role("alert")).to_contain_text("You were signed out")


@pytest.mark.parametrize(
    ("role", "scope", "more", "decides"),
    [
        ("approver", {}, [], True),
        ("auditor", {"yard": "a"}, ["Service levels", "Audit", "Dead letters"], False),
    ],
)
def test_people_are_shown_only_what_they_may_do(client, visit, key_of, role, scope, more, decides):
    task = client.run("docker", 'ship {"container": 1, "tonnes": 1}', scope=scope)
    page = visit(key_of(role, scope=scope), f"tasks/{task.task_id}")
    expect(menu(page)).to_contain_text(EVERYONES + more)
    expect(menu(page)).to_have_count(len(EVERYONES + more))
    expect(page.get_by_role("link", name="Run ship")).to_be_visible()
    expect(page.get_by_role("main").get_by_role("button")).to_have_count(0)
    page.get_by_role("link", name="Run ship").click()
    expect(page.get_by_role("article")).to_be_visible()
    expect(page.get_by_role("button", name="Approve")).to_have_count(int(decides))
    page.goto("/#/policies")
    expect(page.get_by_role("heading", name="Not allowed")).to_be_visible()


def test_a_page_says_that_it_loads_that_it_failed_and_that_it_is_out_of_date(admin):
    page, held = admin("tasks/none-such"), []
    expect(page.get_by_role("alert")).to_contain_text("There is no task 'none-such'")

    page.route("**/v1/tasks?*", lambda route: held.append(route), times=1)
    menu(page).filter(has_text="Tasks").click()
    expect(page.get_by_text("Loading…")).to_be_visible()
    while not held:
        page.wait_for_timeout(20)
    held[0].fulfill(status=502, body="<h1>Bad gateway</h1>")
    expect(page.get_by_role("alert")).to_contain_text("The gateway did not answer")
    press(page, "Try again")
    expect(page.get_by_role("search")).to_be_visible()

    page.context.set_offline(True)
    expect(page.get_by_text("not up to date")).to_be_visible()
    page.context.set_offline(False)
    expect(page.get_by_text("not up to date")).to_have_count(0)


def test_the_browser_itself_refuses_markup(visit, http):
    page = visit(None)
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    policy = http.get("/").headers["content-security-policy"]
    for part in "default-src 'none'", "frame-ancestors 'none'", "trusted-types 'none'":
        assert part in policy
    assert "unsafe" not in policy
    assert http.get("/console/none.js").status_code == 404


def test_every_page_keeps_text_as_text_fits_a_phone_and_passes_axe(client, admin, axe):
    scope, thread = {"yard": MARKUP}, f"{MARKUP}{uuid.uuid4().hex}"
    given = {"container": 1, "tonnes": 1, "note": MARKUP, "duties": {MARKUP: 1}}
    held = client.run("docker", f"ship {json.dumps(given)}", context={"why": MARKUP}, scope=scope)
    said = client.run("docker", f'weigh {{"label": "{MARKUP}"}}', thread_id=thread, scope=scope)
    flow = client.run("arrival", MARKUP)
    run = client.wait_for_run(client.start_run("pair", [MARKUP]))
    # Each place, what shows once it has loaded, and what to open there.
    places = [
        (f"approvals/{held.requests[0].request_id}", f"text={MARKUP}", "button >> text=Edit"),
        ("tasks", f"text={MARKUP}", None),
        (f"tasks/{said.task_id}", f"text={MARKUP}", "summary >> text=weigh"),
        (f"tasks/{flow.task_id}", ".graph", None),
        (f"tasks/{flow.tool_invocations[0].child_task_id}", f".posts >> text={MARKUP}", None),
        (f"chat/{quote(thread, safe='')}", f".agent >> text={MARKUP}", None),
        ("fleets", ".shares", None),
        (f"fleets/pair?run={run.run_id}", f"text={MARKUP}", None),
        ("schedules", "text=yearly", "text=Run now"),
        ("levels", ".chart svg", None),
        ("policies", "text=harbour", None),
        ("policies/harbour%401.0.0", "text=overweight", None),
        ("audit", "text=under seal", None),
        ("dead-letters", "text=They started nothing", None),
    ]
    faults = []
    for options in {"color_scheme": "light"}, {"color_scheme": "dark", **PHONE}:
        page = admin("none", **options)
        page.evaluate(axe)
        for place, shown, opened in places:
            page.goto("/#/none")
            expect(page.get_by_role("heading", name="Not found")).to_be_visible()
            page.goto(f"/#/{place}")
            expect(page.locator(f"main >> {shown} >> visible=true").first).to_be_visible()
            expect(page.locator(".loading")).to_have_count(0)
            if opened:
                page.locator(f"main >> {opened}").first.click()
            assert page.locator("main :is(img, b)").count() == 0
            width = page.evaluate("document.documentElement.scrollWidth")
            faults += [(place, "too wide")] * (width > page.viewport_size["width"])
            faults += [(place, *fault) for fault in violations(page)]
    assert not faults, "\n".join(map(str, faults))


def violations(page):
    """Of any weight, not only the serious."""
    found = page.evaluate("axe.run({resultTypes: ['violations']}).then((all) => all.violations)")
    return [(each["id"], node["html"]) for each in found for node in each["nodes"]]
