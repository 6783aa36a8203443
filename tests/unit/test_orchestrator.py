"""The orchestrator's three flows."""

import sys

import pytest

from remit import Agent
from remit.patterns import Orchestrator
from remit.testing import Sandbox
from tests.unit.pattern_kit import APPROACHES, PASSED, Script, app_with, roadmap_of, task_of, under

SKILL = "---\nversion: {}\nexamples: [Hello, Help]\nrules: [It thanks., It is short.]\n---\n{}"
IMPROVING = """
graph_template: orchestrator
skills: tone
capabilities: {gsd_enabled: false}
graph_options: {max_mutations: 3}
"""


def failed(feedback, *redo):
    return {"feedback": feedback, "passed": False, "redo": redo}


def own_task(turn):
    return turn.input.partition("# Your task\n\n- ")[2][0]


def models(roadmap, **others):
    builder = Script(lambda turn: {"summary": f"Built {own_task(turn)}."})
    scripts = {"builder": builder, "verifier": Script(PASSED), "gatekeeper": Script(PASSED)}
    return builder, under("a/phases", **scripts | others) | {"a/roadmapper": Script(*roadmap)}


def orchestrate(scripts, **options):
    pattern = Orchestrator(Agent("a", Script("Done.")), design=False, **options)
    return Sandbox(pattern, models=scripts).prompt("a", "A secret wish.")


def test_a_person_chooses_the_approach_and_approves_the_roadmap():
    builder, scripts = models([])
    del scripts["a/roadmapper"]
    specifier = Script("The spec.")
    roadmapper = Script(roadmap_of([task_of("x")]), roadmap_of([task_of("y")]))
    scripts |= under(
        "a/design", brainstormer=Script(APPROACHES), specifier=specifier, roadmapper=roadmapper
    )
    pattern = Orchestrator(Agent("a", Script("Text.")), max_revisions=1)
    app = Sandbox(pattern, models=scripts)

    task = app.respond(*app.run("a", "Go.").requests, "3")
    assert "Which approach? (1 or 2)" in task.requests[0].reason
    task = app.respond(*task.requests, "2")
    assert "# The chosen approach\n\nB" in specifier.inputs[0]
    assert "Do x." in task.requests[0].reason
    task = app.respond(*task.requests, "yes, but do y instead")
    assert "do y instead" in roadmapper.inputs[1]
    app.deploy(pattern, models=scripts)
    assert not builder.turns
    assert app.respond(*task.requests, "Yes.").status == "completed"
    assert list(map(own_task, builder.turns)) == ["y"]

    task = app.run("a", "Go.")
    for words in "1", "no", "no":
        task = app.respond(*task.requests, words)
    assert (task.error_code, len(builder.turns)) == ("limit_exceeded", 1)


def test_each_task_begins_afresh_after_those_that_it_needs_are_verified():
    verifier = Script(failed("Not there."), PASSED)
    roadmap = roadmap_of([task_of("b", "a"), task_of("a")], [task_of("c", "a")])
    builder, scripts = models([roadmap], verifier=verifier)

    task = orchestrate(scripts)

    assert (task.output, task.warnings) == ("Done.", [])
    assert list(map(own_task, builder.turns)) == ["a", "a", "b", "c"]
    assert "Not there." in builder.inputs[1]
    (message,) = builder.turns[-1].messages[1:]
    assert '{"a":"Built a.","b":"Built b."}' in message.content
    assert not any(words in message.content for words in ("Do a.", "Not there.", "secret"))


def test_a_gate_sends_tasks_back_with_their_dependents_only_so_often():
    first = [task_of("a"), task_of("b", "a"), task_of("c", "b")]
    gatekeeper = Script(failed("Loose.", "b"), failed("Still loose.", "unknown"))
    builder, scripts = models([roadmap_of(first, [task_of("d")])], gatekeeper=gatekeeper)

    task = orchestrate(scripts)

    assert "".join(map(own_task, builder.turns)) == "abc" + "bc" + "abc"
    assert task.error_code == "limit_exceeded"
    assert "'p1' had not passed after 3 tries. Still loose." in task.error


def test_unmet_objectives_are_a_warning():
    _, scripts = models([roadmap_of([task_of("a")])], verifier=Script(PASSED, failed("Late.")))

    assert orchestrate(scripts).warnings == ["The final check failed: Late."]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (roadmap_of([task_of("a", "b")], [task_of("b")]), "'a' needs 'b'"),
        (roadmap_of([task_of("a")], [task_of("a")]), "used twice"),
        (roadmap_of([task_of("a", "a")]), "wait for each other"),
        (roadmap_of([task_of("a") | {"spec": "x" * 60_000}]), "over 60,000"),
    ],
)
def test_a_bad_roadmap_goes_back_with_the_cause(bad, cause):
    _, scripts = models([bad, roadmap_of([task_of("a")])])

    assert orchestrate(scripts).status == "completed"
    assert cause in scripts["a/roadmapper"].objection


def test_the_best_rewrite_is_kept_and_released_only_after_approval(tmp_path, monkeypatch, request):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    request.addfinalizer(lambda: sys.modules.pop("app"))

    def judge(turn):
        return {"kept": ["Say thanks." in turn.input, "Say little." in turn.input]}

    def mutator(turn):
        """Worse, then better, then worse again."""
        return {"instructions": "Say thanks." if "did no better" in turn.input else "Ramble."}

    scripts = under(
        "support/improve-tone",
        trial=Script(lambda turn: str(turn.messages)),
        judge=Script(judge),
        mutator=Script(mutator),
    ) | {"support/actor": Script(lambda turn: turn.messages[0].content.splitlines()[-1])}
    folder = app_with(tmp_path, IMPROVING, tone=SKILL.format(1, "Be kind."))
    app = Sandbox(folder, models=scripts)

    waiting = [app.run("support", "Hi") for _ in range(3)]
    assert waiting[0].requests[0].reason == (
        "Skill tone@1 passed 0 of 4 checks, and a rewrite 2. The rewrite:\n\nSay thanks.\n\n"
        "Adopt it? (yes or no)"
    )
    app.deploy(folder, models=scripts)
    for task in app.respond(*waiting[0].requests, "no"), app.reject(*waiting[1].requests):
        assert (task.status, task.output) == ("completed", "Be kind.")
        assert "Say thanks." not in (task.explanation or "")

    approved = app.respond(*waiting[2].requests, "yes").explanation
    assert (folder / "skills/tone.md").read_text() == SKILL.format(1, "Be kind.")
    assert app.respond(*app.run("support", "Hi").requests, "no").output == "Be kind."

    released = approved.partition("instructions:\n\n")[2] + " Say little."
    app.deploy(app_with(folder, IMPROVING, tone=SKILL.format(2, released)), models=scripts)
    task = app.run("support", "Hi")
    assert task.output == "Say thanks. Say little."
    assert task.explanation == "Skill tone@2 passed 4 of 4 checks. It stays as it is."
