"""Plays a recorded task against today's app, one reply at a time, until the two differ.

Nothing is given to a call before it is known to be the recorded call with the recorded verdict.
What the outside did to the task as a whole (a cancel, a deadline, a budget) is not played: the
comparison ends where the record does.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from remit.agent import ModelFunction
from remit.errors import RemitError
from remit.progress import Call
from remit.replay import words
from remit.replay.history import Decision, History, Step
from remit.replay.matching import canonical, pair
from remit.replay.recording import Recording
from remit.replay.report import Departure, Report
from remit.testing.sandbox import Policies, Source
from remit.testing.stage import Stage

Departures = Iterator[Departure]
"""Only the first is taken, so nothing is played after it."""

_FROM_OUTSIDE = ("", "deadline_exceeded", "budget_exceeded", "internal")
"""Error codes that the app had no part in. A cancelled task has none."""


class _Cue(NamedTuple):
    """A person's decision, or else the end of a call."""

    at: int
    place: int
    decision: Decision | None = None


def rerun(
    recording: Recording,
    app: Source,
    models: Mapping[str, ModelFunction] | None = None,
    policies: Policies = None,
) -> Report:
    recording.require_content("run against an app")
    recorded = History.of(recording)
    recorded.require_agents(recording.task_id, "run against an app")
    if recorded.progress.hand_overs:
        raise RemitError(
            f"Task {recording.task_id!r} was handed from one agent to another, and only the task "
            "of one agent can be run against an app. Fork it instead."
        )
    play = _Play(recorded, Stage(app, recording, recorded, models, policies))
    departure = next(play.departures(), None)
    return Report(recording.task_id, departure, play.replies, list(play.notes()))


class _Play:
    def __init__(self, recorded: History, stage: Stage) -> None:
        self.recorded, self.stage, self.present = recorded, stage, stage.present
        self.replies = 0
        stopping = recorded.progress.stopping
        self.judged = recorded.passages[recorded.start.id].verdict is not None
        self.has_own_end = recorded.progress.status == "completed" or bool(
            stopping and self.judged and stopping.error_code not in _FROM_OUTSIDE
        )

    def departures(self) -> Departures:
        recorded, present = self.recorded, self.present
        self.stage.begin()
        yield from self._calls([recorded.start], [present.start], [0])
        for step in recorded.steps:
            if len(present.steps) == self.replies:
                yield self._other_end(step.event)
            yield from self._step(step, present.steps[self.replies])
            self.replies += 1
        if self.has_own_end and _end(recorded) != _end(present):
            yield self._other_end(recorded.last)

    def notes(self) -> Iterator[str]:
        recorded, today = self.recorded, self.stage.definition
        if today and self.stage.prompted:
            yield f"{today.model} was not called: the recorded replies were given in its place."
            if others := {step.reply.model for step in recorded.steps} - {today.model}:
                yield f"The model has changed: they came from {', '.join(sorted(others))}."
            elif set(recorded.definitions) != {today.digest}:
                yield (
                    "The agent's definition (its prompt, tools or limits) has changed since, so "
                    "the model might now reply otherwise."
                )
        if recorded.progress.accepted.thread_id:
            yield "The task ran without the earlier turns of its thread, which its record lacks."
        if not self.has_own_end:
            stopping = recorded.progress.stopping
            how = f"was still {recorded.progress.status} at event {recorded.last}"
            if stopping:
                cause = stopping.error_code or stopping.status
                how = f"was stopped at event {recorded.stopped} ({cause})"
            yield f"The recorded task {how}, so nothing after that is compared."

    def _step(self, old: Step, new: Step) -> Departures:
        was, now = old.reply, new.reply
        both = words.reply(was), words.reply(now)
        places = pair(was.tool_calls, now.tool_calls)
        if places is None:
            yield Departure(old.event, "call", "the model makes other calls", *both)
        elif places:
            yield from self._calls(old.calls, new.calls, places)
            for use, place in zip(now.tool_calls, places, strict=True):
                first = was.tool_calls[place]  # If it was never taken up, this is all there is.
                if place >= len(old.calls):
                    yield from _arguments(old.event, use.name, first.arguments, use.arguments)
        elif (canonical(was.output) or was.text) != (canonical(now.output) or now.text):
            yield Departure(old.event, "output", "the output differs", *both)

    def _calls(self, old: list[Call], new: list[Call], places: list[int]) -> Departures:
        """`new` may still grow: with much evidence, calls are taken up a few at a time."""
        paired: dict[int, Call] = {}

        def admit() -> Departures:
            for index in range(len(paired), len(new)):
                paired[place := places[index]] = new[index]
                if place < len(old):
                    yield from self._admission(old[place], new[index])

        yield from admit()
        for cue in self._cues(old):
            if self.present.progress.stopping and self._is_ending():
                return  # How the other calls ended was a race with their withdrawal.
            if call := paired.get(cue.place):
                if cue.decision:
                    yield from self._decision(old[cue.place], call, cue.decision)
                else:
                    yield from self._outcome(old[cue.place], call)
                yield from admit()

    def _is_ending(self) -> bool:
        last_reply = self.replies + 1 >= len(self.recorded.steps)
        return self.has_own_end and last_reply and _end(self.recorded) == _end(self.present)

    def _cues(self, calls: list[Call]) -> list[_Cue]:
        cues = []
        for place, call in enumerate(calls):
            passage, at = self.recorded.passages[call.id], 0
            for decision in passage.decisions:
                ruled = decision.ruled
                in_time = ruled and ruled.refusal_code != "not_pending"
                if ruled and in_time and ruled.refusal not in passage.over_budget:
                    cues.append(_Cue(at := max(at, decision.at), place, decision))
            withdrawn = call.outcome == "cancelled" and self.recorded.progress.stopping
            never_began = call is self.recorded.start and call.error in passage.over_budget
            if call.outcome and not withdrawn and not never_began:
                cues.append(_Cue(max(at, passage.ended_at), place))
        return sorted(cues, key=lambda cue: cue.at)

    def _admission(self, old: Call, new: Call) -> Departures:
        passage, name = self.recorded.passages[old.id], words.subject(old)
        was, now = passage.verdict, self.present.passages[new.id].verdict
        if was and now and "deny" not in (was.verdict, now.verdict):  # As the tool would get them.
            yield from _arguments(passage.event, name, was.arguments, now.arguments)
        else:
            yield from _arguments(passage.event, name, old.use.arguments, new.use.arguments)
        if not was and old.outcome != "denied":
            return  # The record ends before its verdict.
        if not now and new.outcome == "cancelled":
            stopped = words.ending(self.present, len(self.present.steps))
            yield Departure(
                passage.event, "status", "the task ends early", words.verdict(was, old), stopped
            )
        verdicts = was.verdict if was else "deny", now.verdict if now else "deny"
        both = words.verdict(was, old), words.verdict(now, new)
        if verdicts == ("allow", "require_approval"):
            yield Departure(passage.event, "approval", f"{name} now needs approval", *both)
        elif verdicts == ("require_approval", "allow"):
            yield Departure(passage.event, "approval", f"{name} no longer needs approval", *both)
        elif verdicts[0] != verdicts[1]:
            yield Departure(passage.event, "verdict", f"{name} gets another verdict", *both)

    def _decision(self, old: Call, new: Call, decision: Decision) -> Departures:
        was, now = self.recorded.passages[old.id], self.present.passages[new.id]
        name, given = words.subject(old), decision.given
        if not now.asked_at:
            summary = f"{name} no longer waits for a person"
            yield Departure(was.event, "approval", summary, "waits for a person", "does not")
        self.stage.age(new, decision.at - was.asked_at)
        heard = len(now.decisions)
        self.stage.give_decision(new, given)
        # A request that expired long enough ago is gone, and hears nothing.
        again = now.decisions[-1] if len(now.decisions) > heard else None
        if not again or _effect(again) != _effect(decision):
            summary = f"{given.decision} by {given.approver} on {name} has another effect"
            today = words.ruling(again) if again else words.outcome(new)
            yield Departure(was.event, "decision", summary, words.ruling(decision), today)

    def _outcome(self, old: Call, new: Call) -> Departures:
        passage = self.recorded.passages[old.id]
        was_not_decided = old.outcome == "cancelled" or old.error in passage.over_budget
        if passage.expired_at:
            self.stage.age(new, passage.expired_at - passage.asked_at)
        elif not new.outcome and (not new.request_id or was_not_decided):
            self.stage.give_outcome(new, old)
        if new.outcome != old.outcome:
            summary, both = f"{words.subject(old)} ends otherwise", map(words.outcome, (old, new))
            yield Departure(passage.event, "outcome", summary, *both)

    def _other_end(self, event: int) -> Departure:
        both = (words.ending(history, self.replies) for history in (self.recorded, self.present))
        return Departure(event, "status", "the task ends otherwise", *both)


def _arguments(event: int, tool: str, recorded: str, present: str) -> Departures:
    if canonical(recorded) != canonical(present):
        yield Departure(event, "arguments", f"{tool} gets other arguments", recorded, present)


def _effect(decision: Decision) -> tuple[bool, str]:
    return bool(decision.ruled and decision.ruled.accepted), decision.left


def _end(history: History) -> tuple[int, str, str]:
    progress, stopping = history.progress, history.progress.stopping
    how = (stopping.status, stopping.error_code) if stopping else (progress.status, "")
    return len(history.steps), *how
