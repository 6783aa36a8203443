"""Events of a workflow's or a team's task, beside those that every task has.

Branch 0 is the workflow's main line. Each split numbers its branches on from the last.
"""

from typing import Annotated

from remit_schemas.messages import Change
from remit_schemas.record import CONTENT, Content, Record, Timestamp

START, JOIN, END = "(start)", "(join)", "(end)"
"""Steps that no app names: reading the input, merging a split's branches, and making the result."""


class WorkflowBegun(Record, frozen=True):
    """The task was admitted, and its agent is a workflow or a team."""

    kind: Annotated[str, "workflow or team."]
    state: Annotated[str, CONTENT, "JSON. What the last such task of its thread left."] = ""


class StepCalled(Record, frozen=True):
    """A step asked for a tool, a child task or a person's answer."""

    branch: int
    step: str
    call_id: str
    tool: Annotated[str, "Empty if the workflow has no tool of the name that the step gave."]
    reads_chat: Annotated[bool, "A child task is shown the chat."] = False
    arguments: Content = ""
    reason: Content = ""
    unknown: Annotated[str, CONTENT, "That name."] = ""


class StepSlept(Record, frozen=True):
    """A step waits for a time."""

    branch: int
    step: str
    until: Timestamp


class StepWoke(Record, frozen=True):
    """The time has come to go on, or to try again."""

    branch: int


class StepEnded(Record, frozen=True):
    """A step changed the state, and its branch goes on."""

    branch: int
    step: str
    to: Annotated[str, "The next step, END, or JOIN if a split opens."]
    duration_ms: Annotated[int, "Of its function's last run."] = 0
    update: Annotated[str, CONTENT, "What it returned, as JSON. Kept only for a join."] = ""
    changes: Annotated[list[Change], CONTENT] = []


class StepFailed(Record, frozen=True):
    """A step raised, ran out of time, or had a branch that did."""

    branch: int
    step: str
    error_code: str
    retry_at: Annotated[Timestamp, "0: there is no other attempt."] = 0
    to: Annotated[str, "The step that handles it. With neither, the branch has failed."] = ""
    error: Content = ""
    repeats_call: Annotated[bool, "The next attempt starts its last child again."] = False


class SplitOpened(Record, frozen=True):
    """Branches begin, each with the state as it is now."""

    branch: int
    split: str
    steps: Annotated[list[str], "The first of each branch."]
    needs: Annotated[int, "How many must arrive."]
    to: Annotated[str, "The step that follows the join."]
    items: Annotated[list[str], CONTENT, "JSON."] = []


class SplitClosed(Record, frozen=True):
    """Enough branches have arrived, or too many have failed. The others are given up."""

    branch: int
    split: str


class StepsLost(Record, frozen=True):
    """The executor stopped while functions ran. They run again."""


class WorkflowAnswered(Record, frozen=True):
    """The main line has ended with this result."""

    text: Content = ""
    output: Content = ""
    explanation: Content = ""
    warnings: Annotated[list[str], CONTENT] = []
    criteria: Annotated[dict[str, bool], CONTENT] = {}


Event = (
    WorkflowBegun
    | StepCalled
    | StepSlept
    | StepWoke
    | StepEnded
    | StepFailed
    | SplitOpened
    | SplitClosed
    | StepsLost
    | WorkflowAnswered
)
