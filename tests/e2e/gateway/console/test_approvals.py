"""Deciding requests in a browser."""

import json

import pytest
from playwright.sync_api import expect

from tests.e2e.gateway.console.browsing import PHONE, press

HUGE = 2**53 + 1


@pytest.fixture
def held(client):
    """Gives the request of a docker who wants to run a tool."""

    def run(tool, why="", **arguments):
        task = client.run("docker", f"{tool} {json.dumps(arguments)}", context={"why": why})
        (request,) = task.requests
        return request

    return run


@pytest.fixture
def show(visit, key_of):
    def open_request(request, key=None, **options):
        return visit(key or key_of("approver"), f"approvals/{request.request_id}", **options)

    return open_request


def test_an_approver_on_a_phone_sees_what_will_run_and_approves(client, held, show, key_of):
    request, key = (
        held("ship", "The tide turns at six.", container=7, tonnes=12),
        key_of("approver"),
    )
    page = show(request, key, **PHONE)

    for told in "Run ship", "container7", "The tide turns at six.", "every-shipment", "min left":
        expect(page.get_by_role("article")).to_contain_text(told)
    approve = page.get_by_role("button", name="Approve")
    expect(approve).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]
    approve.tap()

    expect(page.get_by_text("Policy agreed")).to_be_visible()
    (call,) = client.wait(request.task_id).tool_invocations
    assert (call.outcome, call.approved_by) == ("ok", [key.name])


def test_an_edit_shows_its_diff_and_leaves_all_else_exactly_as_it_was(client, held, show):
    note = "one\r\ntwo"
    given = {
        "container": HUGE,
        "note": note,
        "seals": [HUGE + 2, 5],
        "duties": {"b": 0.1, "1": 2.0},
    }
    request = held("ship", tonnes=12, **given)
    page = show(request)
    expect(page.get_by_role("article")).to_contain_text(str(HUGE))
    press(page, "Edit")
    approve = page.get_by_role("button", name="Approve with changes")
    expect(approve).to_be_disabled()

    page.get_by_label("tonnes").fill("1,5")
    expect(page.get_by_text("tonnes must be a number")).to_be_visible()
    expect(approve).to_be_disabled()
    page.get_by_label("tonnes").fill("9.5")
    page.get_by_label("service").select_option("rail")
    page.get_by_label("insured").select_option("true")
    page.get_by_label("seals 2", exact=True).fill(str(HUGE + 4))
    page.get_by_label("Give a value for berth").check()
    page.get_by_label("quay").fill("north")
    page.keyboard.press("Enter")
    expect(approve).to_be_focused()
    changes = page.get_by_role("list", name="Changes").get_by_role("listitem")
    expect(changes).to_have_count(5)
    expect(changes.filter(has_text="tonnes")).to_have_text("tonnesWas12.0Now9.5")
    approve.click()

    expect(page.get_by_text("Policy agreed")).to_be_visible()
    ran = (HUGE, 9.5, note, "rail", True, [HUGE + 2, HUGE + 4], given["duties"])
    assert client.wait(request.task_id).output == (
        f"{repr(ran)[:-1]}, Berth(quay='north', metres=100.0))"
    )


def test_an_edit_that_policy_denies_is_explained_and_can_be_corrected(client, held, show):
    request = held("ship", container=1, tonnes=12)
    page = show(request)
    press(page, "Edit")
    page.get_by_label("tonnes").fill("120")
    press(page, "Approve with changes")

    expect(page.get_by_role("alert")).to_contain_text("overweight")
    expect(page.get_by_label("tonnes")).to_have_value("120")
    page.get_by_label("tonnes").fill("20")
    press(page, "Approve with changes")
    expect(page.get_by_text("Policy agreed")).to_be_visible()
    assert client.wait(request.task_id).output.startswith("(1, 20.0,")


def test_a_request_is_rejected_by_keyboard_alone(client, held, show):
    request = held("ship", container=1, tonnes=12)
    page = show(request)
    reject = page.get_by_role("button", name="Reject")
    expect(reject).to_be_visible()
    for _ in range(70):  # Past the inbox, however many requests other tests have left in it.
        if not reject.evaluate("button => button === document.activeElement"):
            page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.keyboard.type("No room aboard")
    for key in "Tab", "Tab", "Enter":
        page.keyboard.press(key)

    expect(page.get_by_role("status").filter(has_text="Rejected")).to_be_focused()
    task = client.wait(request.task_id)
    assert task.error_code == "approval_rejected"
    assert "No room aboard" in task.warnings[0]


def test_a_vote_on_arguments_that_have_changed_is_refused(client, held, show, key_of):
    request = held("ship", container=1, tonnes=50)
    page = show(request, key_of("approver", "finance"))
    editor = client.acting_as("editor", ["finance"])

    def edit_first(route):
        editor.edit(request, {"container": 1, "tonnes": 90})
        route.continue_()

    page.route("**/decisions", edit_first, times=1)
    press(page, "Approve")

    expect(page.get_by_text("changed while you were reading")).to_be_visible()
    expect(page.get_by_role("list", name="Changes")).to_have_text("tonnesWas50.0Now90.0")
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)
    assert client.approval(request.request_id).approvers == ["editor"]
    page.get_by_role("button", name="Show revision 2").dblclick()
    expect(page.get_by_role("definition").filter(has_text="editor")).to_be_visible()
    press(page, "Approve")
    expect(page.get_by_text("Policy agreed")).to_be_visible()
    assert client.wait(request.task_id).output.startswith("(1, 90.0,")


def test_one_vote_of_two_waits_for_the_other(held, show, key_of):
    request = held("ship", container=1, tonnes=50)
    page = show(request, key_of("approver", "finance"))
    press(page, "Approve")
    expect(page.get_by_text("Your vote counts")).to_be_visible()
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)


def test_a_requester_is_told_why_their_own_vote_does_not_count(client, show, key_of):
    key = key_of("submitter")
    task = client.acting_as(key.name).run("docker", 'ship {"container": 1, "tonnes": 1}')
    page = show(task.requests[0], key)
    press(page, "Approve")
    expect(page.get_by_role("alert")).to_contain_text("The requester cannot approve")


def test_a_question_is_answered(client, held, show):
    request = held("ask_person", question="Which quay?")
    page = show(request)
    expect(page.get_by_role("blockquote")).to_have_text("Which quay?")
    press(page, "Answer")
    page.get_by_label("Your answer").fill("The north one")
    press(page, "Send")
    expect(page.get_by_text("The agent was given the answer")).to_be_visible()
    assert client.wait(request.task_id).output == "The north one"


def test_an_unknown_outcome_is_told_plainly_and_not_rerun_by_one_press(client, held, show):
    request = held("radio")
    page = show(request)
    expect(page.get_by_role("article")).to_contain_text("It may have acted, or it may not")
    press(page, "Run it again")
    expect(page.get_by_role("dialog")).to_contain_text("it will now happen twice")
    press(page, "Go back")
    press(page, "Say what happened")
    page.get_by_label("Your answer").fill("The pilot heard it")
    press(page, "Send")
    expect(page.get_by_text("The agent was given the answer")).to_be_visible()
    assert client.wait(request.task_id).output == "The pilot heard it"


def test_invisible_and_turning_characters_are_shown_by_their_code(held, show):
    note = "pay \u202e0001\u202c\U000e0041\u200b\u200b to p\u0430ypal\u00a0\u05d0 1 2"
    page = show(held("ship", "Safe\u2066ly", container=1, tonnes=1, note=note))
    article = page.get_by_role("article")

    codes = ["U+202E", "U+202C", "U+E0041", "U+200B \u00d72", "U+00A0", "U+2066"]
    expect(article.locator(".unseen")).to_have_text(codes)
    expect(article).to_contain_text("The arguments hold invisible characters")
    expect(article).to_contain_text("mixes alphabets")
    expect(article.locator("bdi")).to_have_text("\u05d0")
    assert not set(page.locator("body").text_content()) & set("\u202e\u2066\u200b\U000e0041")
    press(page, "Edit")
    assert json.loads(typed := page.get_by_label("note").input_value()) == note
    assert typed.startswith(r'"pay \u202e0001')
