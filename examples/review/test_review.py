"""The example in memory, under its real policy."""

import csv
from pathlib import Path

import pytest

from remit import RemitError
from remit.testing import Sandbox

APP = Path(__file__).parent
PLATFORM = {"approver": "lead", "roles": ["platform"]}


@pytest.fixture
def app(tmp_path, monkeypatch):
    monkeypatch.setenv("REMIT_DATA_DIR", str(tmp_path))
    return Sandbox(APP)


@pytest.fixture
def admitted(tmp_path):
    return lambda: {file.stem: file.read_text().split() for file in tmp_path.glob("admitted/*")}


def speakers(app, task):
    return [app.task(call.child_task_id).agent for call in task.tool_invocations]


def test_the_panel_speaks_in_the_order_of_who_listens_to_whom(app):
    task = app.run("panel", "May we use emberweb?")

    assert task.output.startswith("Adopt it only with a waiver. Concern: quillex 0.8.1")
    assert speakers(app, task) == ["resolver", "security", "licensing", "editor"]


def test_the_chair_hands_out_the_work_and_then_advises(app):
    task = app.run("committee", "May we use hollowauth?")

    assert task.output.startswith("Do not adopt it. Blocker: tinderjwt 1.2.0")
    assert speakers(app, task) == ["chair", "resolver", "security", "licensing", "chair"]


def test_in_a_thread_each_question_is_judged_alone(app):
    app.prompt("committee", "May we use cinderdb?", "t")

    assert app.prompt("committee", "And fernzip?", "t").output == "Adopt it."


@pytest.mark.parametrize("agent", ["panel", "intake"])
def test_a_package_that_cannot_be_checked_gets_no_advice(app, agent):
    task = app.run(agent, "leftpad")

    assert task.status == "failed" and "no package 'leftpad'" in task.error


def test_a_concern_interrupts_until_a_person_says_yes_or_no(app, admitted):
    [request] = app.run("intake", "glintplot").requests
    assert "glintplot is under LGPL-3.0" in request.reason

    [again] = app.respond(request, "perhaps").requests

    assert app.respond(again, "no").output == "Refused glintplot."
    assert admitted() == {}


def test_policy_holds_an_install_script_for_the_platform_team(app, admitted):
    [request] = app.run("intake", "ironhash").requests
    assert (request.tool, request.rule, admitted()) == ("admit", "install-scripts", {})
    with pytest.raises(RemitError, match="platform"):
        app.approve(request, approver="developer")

    app.approve(request, **PLATFORM)

    assert admitted() == {"ironhash": ["ironhash==1.0.3"]}


def test_a_script_that_is_left_out_of_the_call_is_not_admitted(app, admitted):
    [request] = app.run("intake", "ironhash").requests

    task = app.edit(request, {"package": "ironhash", "scripts": []}, **PLATFORM)

    assert "has an install script" in task.error and admitted() == {}


def test_the_fleet_takes_every_job_through_the_workflow(app, admitted):
    with (APP / "jobs.csv").open() as lines:
        jobs = [row["input"] for row in csv.DictReader(lines)]
    run = app.start_run("backlog", jobs)

    while requests := app.approvals():
        if requests[0].kind == "question":
            app.respond(requests[0], "yes")
        else:
            app.approve(requests[0], **PLATFORM)

    assert app.run_status(run).completed == len(jobs)
    assert set(jobs) - admitted().keys() == {"cinderdb", "hollowauth", "tinderjwt"}
    assert admitted()["emberweb"][-1] == "quillex==0.8.1"
