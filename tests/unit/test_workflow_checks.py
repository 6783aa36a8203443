"""Mistakes in a workflow are found when it is defined, and its graph can be drawn."""

import json
import subprocess

import pytest

from remit import END, Agent, State, Workflow, tool
from remit.errors import AppError
from remit.testing import Sandbox
from tests.stack import REMIT
from tests.unit.test_workflows import Doc, logs

PLAIN = Agent("plain", lambda turn: "ok")


def twin():
    return tool(lambda: None, name="twin")


class Opaque(State):
    call: subprocess.Popen


MISTAKES = {
    "two steps named 'a'": lambda w, a, b: logs(w, "a"),
    "Two tools are named 'twin'": lambda w, a, b: w.start(
        a, b, w.call(twin(), name="x"), w.call(twin(), name="y")
    ),
    "no step 'bb' to go to. Did you mean 'b'": lambda w, a, b: w.start(a.to("bb")),
    "no step 'c' to go to": lambda w, a, b: w.start(a, b.on_error("c")),
    "has no start": lambda w, a, b: a.to(b),
    "needs one start": lambda w, a, b: (w.start(a), w.start(b)),
    "'checks' has no join": lambda w, a, b: (w.start(a), a.split(b, name="checks")),
    "no step 'z' to go to": lambda w, a, b: w.start(a.split(b).join("z")),
    "waits for 2 of 1 branches": lambda w, a, b: a.split(b).join(END, wait=2),
    "wait='most'": lambda w, a, b: a.split(b).join(END, wait="most"),
    "has 'b' as a branch": lambda w, a, b: w.start(a.split(b).join(b)),
    "leads back to 'a'": lambda w, a, b: w.start(a.split(b.to(a)).join(END)),
    "would run twice": lambda w, a, b: w.start(
        a.split(logs(w, "c").split(logs(w, "d").to(b)).join(logs(w, "e"))).join(b)
    ),
    "No step leads to it": lambda w, a, b: w.start(a),
    "No way leads from it to the end": lambda w, a, b: w.start(a, b.to(a)),
    "nowhere to go": lambda w, a, b: w.start(a.to(b, when=lambda state: True)),
    "a later route is never taken": lambda w, a, b: a.to(b).to(END),
    "goes to 2 steps": lambda w, a, b: a.to(b, END),
    "Did you mean 'text'": lambda w, a, b: w.run(PLAIN, output="txt"),
    "Give a function of": lambda w, a, b: w.step(lambda: None, name="x"),
    "unknown option 'retries'": lambda w, a, b: logs(w, "x", retries=2),
    "delegates to 'nobody'": lambda w, a, b: w.start(a, b, w.run("nobody")),
    "names no provider": lambda w, a, b: w.start(a, b, w.run(Agent("x", "openia:gpt"))),
    "JSON cannot carry": lambda w, a, b: Workflow("x", Opaque, input="call"),
    "subclass of remit.State": lambda w, a, b: Workflow("x", dict),
}


@pytest.mark.parametrize("words", MISTAKES)
def test_a_mistake_is_a_load_error(words):
    made = Workflow("w", Doc)
    with pytest.raises(AppError, match=words):
        MISTAKES[words](made, logs(made, "a"), logs(made, "b"))
        Sandbox(made)


APP = """
from remit import END, Agent, State, StepContext, Update, Workflow


class Review(State):
    repository: str
    critical: bool = False


review = Workflow("review", Review, output=lambda state: state.repository)


@review.step(attempts=2)
def end(state: Review, ctx: StepContext) -> Update:
    return {"critical": state.repository == ctx.step}


def critical(state: Review) -> bool:
    return state.critical


check = review.run(Agent("check", lambda turn: "ok"), input=lambda state: state.repository)
rest = review.wait("rest", 5)
review.start(end)
end.split(check, rest, when=critical).join(END, wait="any")
end.to(END)
"""


def test_remit_graph_draws_it(tmp_path):
    (tmp_path / "app.py").write_text(APP)
    drawn, data = (
        subprocess.check_output([*REMIT, "graph", "review", tmp_path, *more], text=True)
        for more in ([], ["--json"])
    )
    assert [step["name"] for step in json.loads(data)["steps"]] == ["end", "check", "rest"]
    assert {line.strip() for line in drawn.splitlines()} >= {
        's0 -->|"critical"| s0p0{{"split: end"}}',
        's0 -->|"otherwise"| done',
        's1[["check<br>agent check"]]',
        "s1 --> s0j0",
        "s0j0 --> done",
    }


def test_a_type_checker_knows_the_state(tmp_path):
    from mypy import api

    (tmp_path / "app.py").write_text(APP + "rest.to(END, when=lambda state: state.critcal)\n")
    report, _, _ = api.run([str(tmp_path / "app.py")])
    (error,) = [line for line in report.splitlines() if "error:" in line]
    assert '"Review" has no attribute "critcal"' in error
