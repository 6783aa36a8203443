"""May we use this package? The same agents answer as two teams, a workflow and a fleet."""

import operator
from typing import Annotated

import package_index as index
import reviewers
from reviewers import Severity

from remit import Agent, Fleet, Member, Reply, State, StepContext, Team, Update, Workflow

resolver = Agent(
    "resolver",
    reviewers.list_the_packages,
    description="Lists all that a package installs.",
    tools=[index.resolve],
)
security = Agent(
    "security",
    reviewers.check_advisories,
    description="Checks packages for known flaws.",
    tools=[index.advisories],
)
licensing = Agent(
    "licensing",
    reviewers.check_licences,
    description="Checks packages' licences.",
    tools=[index.licence_of],
)
editor = Agent("editor", reviewers.sum_up, description="Turns findings into advice.")
chair = Agent("chair", reviewers.hand_out_the_work, description="Hands out the work, and advises.")

# Broadcast: nobody leads. Each member speaks when one that it listens to has spoken.
panel = Team(
    "panel",
    [
        Member(resolver, receive_from=["user"]),
        Member(security, receive_from=[resolver]),
        Member(licensing, receive_from=[resolver]),
        Member(editor, receive_from=[security, licensing]),
    ],
    description="Advises on a package, with no leader.",
)
committee = Team(
    "committee",
    [resolver, security, licensing],
    coordinator=chair,
    description="Advises on a package, under a chair.",
)


class Intake(State):
    package: str
    packages: list[str] = []
    scripts: list[str] = []
    findings: Annotated[list[str], operator.add] = []  # Two branches add to it.
    worst: Severity = "none"
    is_waived: bool = False
    outcome: str = ""


intake = Workflow(
    "intake",
    Intake,
    output=lambda state: Reply(state.outcome, explanation=" ".join(state.findings)),
    description="Admits a package for use, or refuses it.",
)


def add_findings(answer: str, state: Intake) -> Update:
    return {"findings": reviewers.findings_in(answer)}


def why_admit(state: Intake) -> str:
    return f"Waived: {' '.join(state.findings)}" if state.findings else "The checks found nothing."


@intake.step
def weigh(state: Intake) -> Update:
    return {"worst": reviewers.worst_of(state.findings)}


@intake.step
def ask_for_waiver(state: Intake, ctx: StepContext) -> Update:
    question = f"Admit {state.package} all the same? {' '.join(state.findings)}"
    return {"is_waived": ctx.ask(question, bool)}


@intake.step
def refuse(state: Intake) -> Update:
    return {"outcome": f"Refused {state.package}."}


# `remit graph` labels a route with its condition's name.
def blocked(state: Intake) -> bool:
    return state.worst == "blocker"


def in_doubt(state: Intake) -> bool:
    return state.worst == "concern"


def waived(state: Intake) -> bool:
    return state.is_waived


resolve = intake.call(index.resolve, output="packages")
admit = intake.call(index.admit, output="outcome", reason=why_admit)
checks = [
    intake.run(security, input=lambda state: " ".join(state.packages), output=add_findings),
    intake.run(licensing, input=lambda state: " ".join(state.packages), output=add_findings),
    intake.call(index.install_scripts, output="scripts"),
]

intake.start(resolve)
resolve.split(*checks, name="checks").join(weigh)
weigh.to(refuse, when=blocked)
weigh.to(ask_for_waiver, when=in_doubt)
weigh.to(admit)
ask_for_waiver.to(admit, when=waived)
ask_for_waiver.to(refuse)

backlog = Fleet("backlog", intake, max_running=6)
