"""The example in memory, under its real policy."""

import json
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest

from remit import RemitError
from remit.testing import Sandbox

APP = Path(__file__).parent
MANAGER = {"approver": "manager", "roles": ["mine-manager"]}


@pytest.fixture
def mine(tmp_path, monkeypatch):
    monkeypatch.setenv("REMIT_DATA_DIR", str(tmp_path))
    return Sandbox(APP)


def run(mine, name, evidence=None, **changes):
    """The goal in the file of that name, or the specialists' goal for the agent of that name."""
    lines = (APP / "goals" / "specialists.jsonl").read_text().splitlines()
    samples = {goal["agent"]: goal for goal in map(json.loads, lines)}
    goal = samples.get(name) or json.loads((APP / "goals" / f"{name}.jsonl").read_text())
    goal["context"] |= evidence or {}
    return mine.run(**goal | changes, requested_by="dispatcher")


def children(mine, task):
    return [mine.task(call.child_task_id) for call in task.tool_invocations if call.child_task_id]


def forbid(mine, tmp_path, capability):
    rule = {"name": "frozen", "capability": capability, "outcome": "deny"}
    freeze = tmp_path / "freeze.yaml"
    freeze.write_text(json.dumps({"code": "freeze", "version": "1.0.0", "rules": [rule]}))
    mine.deploy(APP, policies=[APP / "policies" / "night-shift.yaml", freeze])


def met(task):
    return {criterion.name: criterion.met for criterion in task.criteria}


def test_a_lost_shovel_takes_a_repair_two_hired_trucks_and_an_approval_in_a_child(mine):
    [request] = run(mine, "shovel-down").requests
    assert (request.agent, request.tool, request.rule) == (
        "fleet",
        "hire_trucks",
        "contractor-spend",
    )
    assert json.loads(request.arguments) == {"trucks": 2}
    assert "$3,600" in request.reason

    task = mine.approve(request, **MANAGER)

    report = json.loads(task.output)
    assert met(task) == {"target_tph": True, "within_hours": True}
    assert report["tph_before"] < 1200 <= report["tph"]
    assert report["repaired"] == ["T03"]
    assert report["moves"].keys() == {"H1", "H2", "T06", "T07", "T08", "T09"}
    maintenance, fleet = children(mine, task)
    assert (maintenance.agent, fleet.task_id) == ("maintenance", request.task_id)
    assert "Repairs cost less than hiring" in repr(mine.recording(maintenance))


def test_a_quick_repair_needs_no_hire_and_no_approval(mine):
    task = run(mine, "burst-hose")

    report = json.loads(task.output)
    assert met(task)["target_tph"]
    assert (report["repaired"], report["hired"]) == (["S2"], 0)


def test_fleet_learns_of_a_repair_only_from_the_message(mine, tmp_path):
    forbid(mine, tmp_path, "message_agent")

    assert [request.tool for request in run(mine, "burst-hose").requests] == ["hire_trucks"]


def test_the_same_fault_without_its_part_leads_to_a_hire(mine):
    task = run(mine, "burst-hose", {"parts_in_stock": []})

    assert [request.tool for request in task.requests] == ["hire_trucks"]


def test_a_lower_target_takes_one_truck_which_is_within_the_spending_limit(mine):
    task = run(mine, "shovel-down", success_criteria={"target_tph": 1150})

    assert json.loads(task.output)["hired"] == 1


def test_a_target_out_of_reach_is_said_so_and_no_money_is_spent(mine):
    task = run(mine, "storm")

    report = json.loads(task.output)
    assert not met(task)["target_tph"] and report["tph"] > report["tph_before"]
    assert "out of reach" in task.warnings[0]
    assert report["hired"] == 0


def test_the_plan_follows_an_approver_who_cuts_the_hire(mine):
    task = mine.edit(run(mine, "shovel-down").requests[0], {"trucks": 1}, **MANAGER)

    report = json.loads(task.output)
    assert not met(task)["target_tph"]
    assert "H1" in report["moves"] and "H2" not in report["moves"]
    assert "cut the hire" in task.warnings[0]


def test_the_trucks_are_still_spread_when_the_approver_answers_instead(mine):
    task = mine.respond(run(mine, "shovel-down").requests[0], "No budget.", **MANAGER)

    assert task.warnings == ["fleet: No trucks were hired: No budget."]
    assert json.loads(task.output)["moves"]


def test_a_rejection_fails_the_child_and_the_supervisor_does_without_hiring(mine):
    task = mine.reject(run(mine, "shovel-down").requests[0], "No budget.", **MANAGER)

    assert [child.error_code for child in children(mine, task)] == [None, "approval_rejected", None]
    assert "No budget." in task.warnings[0]
    assert not met(task)["target_tph"] and json.loads(task.output)["moves"]


def test_only_a_mine_manager_approves_and_only_in_time(mine):
    task = run(mine, "shovel-down")

    with pytest.raises(RemitError, match="mine-manager"):
        mine.approve(task.requests[0], approver="fitter")
    mine.advance(timedelta(hours=3))

    assert children(mine, mine.task(task))[1].error_code == "approval_expired"


def test_another_site_has_no_grant(mine):
    assert run(mine, "storm", scope={"site": "south-pit"}).error_code == "policy_denied"


def test_one_goals_orders_do_not_reach_the_next_goals_pit(mine):
    first, second = run(mine, "burst-hose"), run(mine, "burst-hose")

    assert json.loads(first.output)["repaired"] == ["S2"]
    assert second.output == first.output


def test_another_process_finds_the_pit_as_the_goal_left_it(mine):
    task = run(mine, "burst-hose")
    evidence = json.loads((APP / "goals" / "burst-hose.jsonl").read_text())["context"]
    ctx = f"remit.ToolContext(root_task_id={task.task_id!r}, _context={json.dumps(evidence)!r})"
    program = f"import remit, pit_tools; print(pit_tools.measure_throughput({ctx}))"

    printed = subprocess.check_output([sys.executable, "-c", program], cwd=APP)

    report = json.loads(task.output)
    assert int(printed) == report["tph"] != report["tph_before"]


def test_a_lone_truck_hauls_one_load_a_cycle_from_the_nearest_shovel(mine):
    others = {f"T{number:02}": "flat tyre" for number in range(2, 14)}

    task = run(mine, "storm", {"breakdowns": others, "road_speed": 1, "parts_in_stock": []})

    report = json.loads(task.output)
    assert (report["tph"], report["moves"]) == (round(40 * 60 / (3.5 + 12)), {"T01": "S2"})


def test_maintenance_hands_over_a_fault_that_the_workshop_does_not_know(mine):
    breakdowns = {"T01": "flat tyre", "T02": "odd noise"}

    task = run(mine, "storm", {"breakdowns": breakdowns}, agent="maintenance", input="Within 2 h.")

    report = json.loads(task.output)
    assert report["repaired"] == {"T01": 1.5}
    assert "no procedure for T02" in report["handover"][0]


@pytest.mark.parametrize(
    ("evidence", "changes", "fault"),
    [
        ({"breakdowns": {"S9": "burst hose"}}, {}, "no unit S9"),
        ({"road_speed": 0}, {}, "context.road_speed"),
        ({}, {"success_criteria": {}}, "success_criteria.target_tph"),
    ],
)
def test_a_faulty_goal_is_named_and_nothing_is_done(mine, evidence, changes, fault):
    task = run(mine, "storm", evidence, **changes)

    assert task.error_code == "halted" and fault in task.error
    assert task.tool_invocations == []


def test_a_step_that_policy_denies_stops_the_plan(mine, tmp_path):
    forbid(mine, tmp_path, "move_trucks")

    assert "move_trucks failed" in run(mine, "storm").error


@pytest.mark.parametrize(
    ("agent", "evidence", "answer"),
    [
        ("dispatch", {}, '{"T10":"S1","T11":"S1","T12":"S1","T13":"S2"}'),
        ("dispatch", {"queues": {"S1": 9}}, '{"T10":"S2","T11":"S2","T12":"S2","T13":"S2"}'),
        ("blasting", {"metres_to_houses": 200}, "No blast is booked"),
        ("safety", {}, "B3 is closed. Its wall moves 7 mm a day, after 2 the day before. B5 is"),
        ("safety", {"wall_mm": {"B2": [0, 1, 4]}}, "Every wall is steady."),
        ("planning", {}, '{"dig":{"K2":12000.0,"K4":8000.0,"K1":4000.0},"grade":0.95}'),
        (
            "production",
            {},
            "At 900 t/h the shift ends at 11,820 of 14,400 t. The plan now needs 1,330",
        ),
        ("esg", {}, "The shift has emitted 15.8 t of CO2, or 2.45 kg for each tonne"),
    ],
)
def test_a_specialist_answers_from_its_evidence(mine, agent, evidence, answer):
    assert run(mine, agent, evidence).output.startswith(answer)


def test_a_blast_within_the_limit_waits_for_a_shotfirer(mine):
    [request] = run(mine, "blasting").requests

    task = mine.approve(request, roles=["shotfirer"])

    vibration = [1140 * (500 / (180 * holes) ** 0.5) ** -1.6 for holes in (3, 4)]
    assert "3 holes at once" in task.output and vibration[0] < 10 < vibration[1]


def test_the_advisor_gathers_from_its_delegates_and_from_an_earlier_goal(mine):
    run(mine, "burst-hose")

    task = run(mine, "advisor")

    tonnes, carbon, handover = task.output.splitlines()
    assert "11,820" in tonnes and "CO2" in carbon and handover.startswith("T03 is still down")
    assert task.warnings == ["esg: Dust averages 55, over the limit of 50."]
