"""Teams: agents that share one chat. A team is a workflow of two steps, written as any other."""

import operator
import re
from collections.abc import Sequence
from typing import Annotated, Unpack

from remit import options, team_talk
from remit.agent import Agent
from remit.conversation import USER
from remit.errors import AppError
from remit.turn import Reply
from remit.workflow import END, CallFailed, State, StepContext, Update, Workflow
from remit.workflow.context import to_json
from remit.workflow.definition import Common
from remit.workflow.drawing import flowchart
from remit.yaml_file import suggest
from remit_schemas.record import Post

_BLANK = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_MOST_STAGES = 20
_BLANKS = ("sender", "message", "team", "participant")


class Member:
    """An agent, with options for one team."""

    def __init__(
        self,
        agent: Agent | str,
        *,
        receive_from: Sequence[Agent | str] | None = None,
        glue: str = "",
        max_responses: int | None = None,
    ) -> None:
        """It is asked only after messages from `receive_from`: members, or "user"."""
        self.agent, self.name = agent, _name(agent)
        owner = f"Member {self.name!r}"
        listed = [receive_from] if isinstance(receive_from, str | Agent) else receive_from
        self.receive_from = None if listed is None else list(map(_name, listed))
        self.glue = _glue(owner, glue)
        limit = max_responses
        self.max_responses = 0 if limit is None else options.count(owner, "max_responses", limit)

    def hears(self, post: Post) -> bool:
        is_wanted = self.receive_from is None or post.sender in self.receive_from
        is_meant = not post.audience or self.name in post.audience
        return post.sender != self.name and is_wanted and is_meant


class Floor(State):
    """Who speaks next. What was said is in the task's chat."""

    goal: str
    rounds: int = 0
    heard: int = 0
    """How many messages have had their round."""
    asked: dict[str, str] = {}
    """Each member's prompt."""
    later: list[dict[str, str]] = []
    replies: Annotated[dict[str, str], operator.or_] = {}
    answer: str = ""
    stopped: str = ""


class Team(Workflow[Floor]):
    kind = "team"

    def __init__(
        self,
        name: str,
        members: Sequence[Agent | Member | str],
        *,
        coordinator: Agent | str | None = None,
        glue: str = "",
        max_rounds: int = 10,
        **common: Unpack[Common],
    ) -> None:
        """With a `coordinator`, that agent hands out the work. With none, the team broadcasts."""
        owner = f"Team {name!r}"
        self.max_rounds = options.count(owner, "max_rounds", max_rounds)
        self.glue, self.coordinator = _glue(owner, glue), coordinator and _name(coordinator)
        self.members = _members(owner, members, coordinator)
        super().__init__(
            name,
            Floor,
            input="goal",
            output=self._result_of,
            delegates=[member.agent for member in self.members.values()],
            keeps_state=False,
            max_steps=2 * (self.max_rounds + 1) * (_MOST_STAGES + 1),
            **common,
        )
        floor = self.step(self._coordinate if coordinator else self._broadcast, name="floor")
        speak = self.step(self._speak, name="speak")
        self.start(floor)
        floor.to(END, when=lambda state: state.stopped)
        floor.each(lambda state: state.asked.items(), speak, name="round").join(floor)

    def drawing(self) -> str:
        """Who may be asked after whose message."""
        ids = {name: f"m{number}" for number, name in enumerate((USER, *self.members))}
        chief = self.coordinator
        if chief:
            others = (f"{ids[chief]} <--> {ids[name]}" for name in self.members if name != chief)
            arrows = [f"{ids[USER]} --> {ids[chief]}", *others]
        else:
            arrows = [
                f"{ids[sender]} --> {ids[name]}"
                for sender in ids
                for name, member in self.members.items()
                if member.hears(Post(sender, ""))
            ]
        return flowchart([*(f'{node}["{name}"]' for name, node in ids.items()), *arrows])

    def _speak(self, state: Floor, ctx: StepContext) -> Update:
        name, prompt = ctx.item
        reply = ctx.run(name, prompt, reason=f"Round {state.rounds} of {self.name}.", chat=True)
        return {"replies": {name: reply if isinstance(reply, str) else to_json(reply)}}

    def _broadcast(self, state: Floor, ctx: StepContext) -> Update:
        if not state.rounds:
            ctx.post(USER, state.goal)
        said = {name: team_talk.read(state.replies[name], self.members) for name in state.asked}
        for name, each in said.items():  # In the members' order, whoever was quickest.
            if each.text:
                ctx.post(name, each.text, each.audience)
        for name, each in said.items():
            if each.is_done:
                return self._stop(ctx, f"{name} said that the work is done.", each.text)
        news, asked = ctx.chat[state.heard :], {}
        for member in self._free(ctx):
            if posts := [post for post in news if member.hears(post)]:
                senders = ", ".join(dict.fromkeys(post.sender for post in posts))
                message = "\n\n".join(post.text for post in posts)
                asked[member.name] = self._prompt(member, senders, message, team_talk.BROADCAST)
        if not asked:
            return self._stop(ctx, "Every member has passed, or has nothing more to answer.")
        if state.rounds == self.max_rounds:
            return self._stop(ctx, self._out_of_rounds)
        return {"asked": asked, "heard": len(ctx.chat), "rounds": state.rounds + 1}

    def _coordinate(self, state: Floor, ctx: StepContext) -> Update:
        chief, later = self.members[self.coordinator or ""], state.later
        if not state.rounds:
            ctx.post(USER, state.goal)
        elif chief.name not in state.asked:
            for name in state.asked:
                ctx.post(name, state.replies[name])
        elif not (later := team_talk.assignments(reply := state.replies[chief.name])):
            if answer := team_talk.read(reply, ()).text:
                ctx.post(chief.name, answer)
            return self._stop(ctx, f"{chief.name} ended the work.", answer)
        elif state.rounds == self.max_rounds:
            raise CallFailed("limit_exceeded", f"It had no answer yet. {self._out_of_rounds}")
        else:
            later = self._handed_out(chief, reply, later, ctx)
        if later:
            asked = {
                name: self._prompt(self.members[name], chief.name, work, team_talk.ASSIGNED)
                for name, work in later[0].items()
            }
            return {"asked": asked, "later": later[1:]}
        is_last = state.rounds + 1 == self.max_rounds
        rules, last = team_talk.LAST_ROUND if is_last else team_talk.COORDINATING, ctx.chat[-1]
        prompt = self._prompt(chief, last.sender, last.text, rules)
        return {"asked": {chief.name: prompt}, "later": [], "rounds": state.rounds + 1}

    def _handed_out(
        self, chief: Member, reply: str, stages: list[dict[str, str]], ctx: StepContext
    ) -> list[dict[str, str]]:
        """The stages, or none if the coordinator must think again."""
        named = [name for stage in stages for name in stage]
        free = [m.name for m in self._free(ctx) if m.hears(Post(chief.name, ""))]
        ctx.post(chief.name, reply, [name for name in dict.fromkeys(named) if name in free])
        faults = [f"{name} cannot be asked" for name in named if name not in free]
        faults += [f"That is over {_MOST_STAGES} stages"] * (len(stages) > _MOST_STAGES)
        if faults:
            words = f"{faults[0]}, so nobody was asked. Ask {', '.join(free) or 'nobody'}."
            ctx.post(self.name, words, [chief.name])
        return [] if faults else stages

    def _free(self, ctx: StepContext) -> list[Member]:
        senders = [post.sender for post in ctx.chat]
        members = self.members.values()
        return [m for m in members if not 0 < m.max_responses <= senders.count(m.name)]

    def _prompt(self, member: Member, sender: str, message: str, rules: team_talk.Rules) -> str:
        values = dict(zip(_BLANKS, (sender, message, self.name, member.name), strict=True))
        glue = "\n\n".join(filter(None, (self.glue or rules.glue, member.glue)))
        if type(member.agent) is not Agent and "message" not in _BLANK.findall(glue):
            glue += "\n\n{{message}}"  # It may be a workflow, which is shown no chat.
        others = (each for each in self.members.values() if each is not member)
        roster = "".join(
            f"\n@{each.name} {getattr(each.agent, 'description', '')}".rstrip() for each in others
        )
        # One pass, so that a message which holds {{...}} stays as it is.
        filled = _BLANK.sub(lambda blank: values[blank[1]], glue)
        return f"{filled}\n\n{rules.replies}\n\nThe other members:{roster or ' none'}"

    def _stop(self, ctx: StepContext, why: str, answer: str = "") -> Update:
        said = (post for post in reversed(ctx.chat) if post.sender in self.members)
        return {"answer": answer or next((post.text for post in said), ""), "stopped": why}

    @property
    def _out_of_rounds(self) -> str:
        return f"The team stopped after {self.max_rounds} rounds. Raise max_rounds."

    def _result_of(self, state: Floor) -> Reply:
        warnings = [state.stopped] * (state.stopped == self._out_of_rounds)
        return Reply(state.answer, explanation=state.stopped, warnings=warnings)


def _name(agent: object) -> str:
    return options.name("a member", agent.name if isinstance(agent, Agent) else agent)


def _glue(owner: str, glue: object) -> str:
    text = options.text(owner, "glue", glue).strip()
    for name in _BLANK.findall(text):
        if name not in _BLANKS:
            raise AppError(f"{owner} has {{{{{name}}}}} in its glue. {suggest(name, _BLANKS)}")
    return text


def _members(
    owner: str, given: Sequence[Agent | Member | str], coordinator: Agent | str | None
) -> dict[str, Member]:
    if not isinstance(given, list | tuple) or not given:
        raise AppError(f"{owner} has members={given!r}. Give a list of agents.")
    listed = [each if isinstance(each, Member) else Member(each) for each in given]
    members = {member.name: member for member in listed}
    if len(members) < len(listed) or USER in members:
        raise AppError(f"{owner} needs members of distinct names, none of them {USER!r}.")
    if coordinator is not None:
        members.setdefault(_name(coordinator), Member(coordinator))
    for member in listed:
        for sender in member.receive_from or ():
            if sender not in (USER, *members):
                raise AppError(
                    f"{owner}: {member.name!r} receives from {sender!r}, who is no member. "
                    + suggest(sender, [USER, *members])
                )
    return members
