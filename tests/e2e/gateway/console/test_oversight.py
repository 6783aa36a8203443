"""Policies, audit, service levels, fleets, schedules and dead letters."""

import uuid

import yaml
from playwright.sync_api import expect

from tests.e2e.gateway.console.browsing import press, row


def test_a_policy_is_back_tested_as_it_is_then_stricter_then_with_a_mistake(client, admin):
    label = uuid.uuid4().hex
    task = client.run("docker", f'weigh {{"label": "{label}"}}')
    page = admin("policies")
    page.get_by_role("link", name="harbour 1.0.0").click()
    expect(row(page, "heavy-shipments")).to_contain_text("2 votes from finance")
    press(page, "Run the back-test")
    expect(page.get_by_text("Nothing would have gone otherwise")).to_be_visible()

    draft = page.get_by_label("Draft policy")
    policy, rule = yaml.safe_load(draft.input_value()), {"name": "no-scale", "outcome": "deny"}
    policy["rules"].append(rule | {"capability": "weigh", "when": f'args.label == "{label}"'})
    draft.fill(yaml.safe_dump(policy))
    press(page, "Run the back-test")
    expect(row(page, "AllowedbecomesDeniedno-scale").get_by_title(task.task_id)).to_be_visible()

    draft.fill("code: harbour\nversion: 2.0.0\ngrant: []")
    press(page, "Run the back-test")
    expect(page.get_by_role("alert")).to_contain_text("draft.yaml:3")
    expect(page.get_by_text("Actions judged")).to_have_count(0)


def test_the_audit_finds_a_decision_and_verifies_the_log(client, admin):
    task, person = client.run("docker", 'ship {"container": 1, "tonnes": 1}'), uuid.uuid4().hex
    client.acting_as(person).reject(task.requests[0])
    page = admin("audit?kind=decision")
    page.get_by_label("Person").fill(person)
    press(page, "Search")
    expect(page.locator("tbody tr")).to_have_count(1)
    expect(row(page, "Reject").get_by_title(task.task_id)).to_be_visible()
    press(page, "Verify the log")
    expect(page.get_by_text("The log matches its seals")).to_be_visible()


def test_a_chart_is_read_by_keyboard_and_counts_only_the_scope_of_the_key(client, visit, key_of):
    scope = {"yard": uuid.uuid4().hex}
    key = key_of("auditor", scope=scope)
    page = visit(key, "levels?step=day")
    expect(page.get_by_text("No task ended in this period")).to_be_visible()
    for agent in "support", "support", "nobody":
        client.run(agent, "Hello", scope=scope)
    page.reload()

    expect(page.get_by_role("definition").nth(1)).to_have_text("66.6%")
    page.get_by_role("group", name="Tasks.").press("ArrowLeft")
    expect(page.locator(".legend").first).to_contain_text("Completed 2Failed 1Cancelled 0")


def test_a_run_is_followed_paused_and_cancelled(client, admin, tmp_path):
    run = client.start_run("pair", [f"await {tmp_path / 'gate'}"] * 5)
    page = admin("fleets")
    page.get_by_title(run.run_id).click()
    expect(page.get_by_role("img", name="2 running, 3 queued")).to_be_visible()
    press(page, "Pause")
    expect(page.get_by_role("heading", level=1)).to_have_text("pair Paused")
    (tmp_path / "gate").touch()
    expect(page.get_by_text("2 of 5 ended")).to_be_visible()
    press(page, "Cancel")
    press(page, "Cancel the run")
    expect(page.get_by_role("img", name="2 completed, 0 failed, 3 cancelled")).to_be_visible()


def test_a_schedule_is_paused_and_resumed(admin):
    yearly = row(admin("schedules"), "yearly")
    press(yearly, "Pause")
    expect(yearly).to_contain_text("Paused")
    press(yearly, "Resume")
    expect(yearly).not_to_contain_text("Paused")
