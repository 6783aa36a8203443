"""Finding, following and steering tasks, and the chat."""

import re
import uuid

from playwright.sync_api import expect

from tests.e2e.gateway.console.browsing import press


def test_a_task_appears_in_a_search_and_is_paused_resumed_and_cancelled(client, admin):
    scope, task_id = {"yard": uuid.uuid4().hex}, f"a/b?c#d %41 {uuid.uuid4().hex}"
    page = admin("tasks")
    page.get_by_label("Find").fill(f"docker yard={scope['yard']}")
    page.keyboard.press("Enter")
    expect(page.get_by_text("No task matches")).to_be_visible()

    client.submit("docker", 'ship {"container": 1, "tonnes": 1}', scope=scope, goal_id=task_id)
    page.get_by_title(task_id).click()
    title = page.get_by_role("heading", level=1)
    expect(page.get_by_role("link", name="Run ship")).to_be_visible()
    press(page, "Pause")
    expect(title).to_have_text("docker Paused")
    press(page, "Resume")
    expect(title).to_have_text("docker Awaiting approval")
    press(page, "Cancel")
    press(page, "Cancel the task")
    expect(title).to_have_text("docker Cancelled")
    expect(page.get_by_text("cancelled the task")).to_be_visible()


def test_a_fork_that_could_ship_twice_is_asked_for_twice(client, approver, admin):
    task = client.run("docker", 'ship {"container": 1, "tonnes": 1}')
    approver.approve(task.requests[0])
    client.wait(task)
    page = admin(f"tasks/{task.task_id}")
    expect(page.get_by_text("Approved by approver-1")).to_be_visible()
    page.get_by_text("Model asked for 1 call").click()
    press(page, "Fork from here")
    press(page, "Fork")
    expect(page.get_by_role("dialog")).to_contain_text("A tool might act twice")
    press(page, "Fork")

    expect(page.get_by_text("Forked at event")).to_be_visible()
    assert client.task(page.url.rpartition("/")[2]).metadata == {"forked_from": task.task_id}


def test_a_workflow_shows_its_path_its_tree_and_its_teams_chat(client, admin):
    task = client.run("arrival", "Aurora")
    page = admin(f"tasks/{task.task_id}")
    expect(page.locator(".node.wait")).to_contain_text("customs")

    client.respond(task.requests[0], "yes")
    expect(page.locator(".node.good").filter(has_text="end")).to_be_visible()
    expect(page.locator(".node.unreached")).to_have_text(["turn_awayfunction"])
    expect(page.locator(".edge")).to_have_count(9)
    expect(page.locator(".edge.taken")).to_have_count(7)
    expect(page.locator(".tree > li > ul > li > ul a").first).to_have_text(
        re.compile("pilot|master")
    )
    page.locator(".tree").get_by_role("link", name="bridge").click()
    expect(page.get_by_role("list", name="Messages")).to_contain_text("pilotSeen: ")


def test_a_long_task_is_read_in_pages_and_drawn_in_parts(client, admin):
    page = admin(f"tasks/{client.run('docker', 'tally 250').task_id}")
    expect(page.get_by_text("251 allowed")).to_be_visible()
    calls = page.locator(".timeline > li")
    expect(calls).to_have_count(200)
    page.get_by_role("button", name="Show the other").click()
    expect(calls.filter(has_text='"crate 249"')).to_have_count(1)
    page.get_by_label("Entries to show").select_option("People and problems")
    expect(calls).to_have_count(0)


def test_chat_shows_text_as_it_comes_drops_a_failed_attempt_and_is_kept(admin, tmp_path):
    page, gate = admin("chat"), tmp_path / "gate"
    page.get_by_label("Agent").select_option("reciter")
    page.get_by_label("Message").fill(f"first !{gate.parent.name} second {gate} third")
    page.keyboard.press("Enter")
    reply = page.locator(".bubble.agent .text")

    expect(reply).to_have_text(["first second"])
    gate.touch()
    expect(page.get_by_role("link", name="See the task")).to_be_visible()
    expect(reply).to_have_text(["first second third"])
    page.reload()
    expect(reply).to_have_text(["first second third"])


def test_chat_waits_for_an_approval_and_goes_on(approver, admin):
    page = admin("chat")
    page.get_by_label("Agent").select_option("support")
    page.get_by_label("Message").fill("refund A-7")
    press(page, "Send")
    link = page.get_by_role("link", name="Run refund")
    approver.approve(approver.approval(link.get_attribute("href").rpartition("/")[2]))
    expect(page.get_by_role("log")).to_contain_text("paid 40 for A-7")
    expect(link).to_have_count(0)
