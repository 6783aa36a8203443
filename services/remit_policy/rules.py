"""The policy service's rules. `_release` is the only way for anything to start or run.

A question that needs approval is held here with its arguments. People's votes come back as a
review, are counted again under the policies of that moment, and release the question once.
"""

from typing import Any

import msgspec

from remit import quorum
from remit.budgets import BUDGET_RULE, Asker
from remit.runtime.service import IDLE, Agenda, Context, Decisions, Send
from remit_policy.book import Book, Judgement
from remit_policy.question import Question
from remit_policy.tables import Tables
from remit_schemas import topics
from remit_schemas.events import policy as events
from remit_schemas.messages import (
    Ask,
    CallApproved,
    CallSettled,
    CallWaits,
    Drawn,
    OpenRequest,
    Order,
    Rerun,
    Review,
    Reviewed,
    Suspend,
    Withdraw,
)
from remit_schemas.record import Record, Requirement, Vote

Ctx = Context[Tables]
Asked = Ask | events.AskHeld

_ORDERS = {"tools": topics.TOOLS_ORDERS, "memory": topics.MEMORY_ORDERS}


def decide(question: Question, message: Any, ctx: Ctx) -> Decisions:
    held = question.held
    if held is None:
        if isinstance(message, Ask):
            yield from _ask(question, message, ctx)
        elif isinstance(message, Withdraw):
            spec = ctx.world.catalog.get(message.tool)
            if spec and spec.service in _ORDERS:
                yield Send(_ORDERS[spec.service], ctx.stream, message)
        return
    match message:
        case Review() if held.requirements:
            if question.paused:
                yield events.ReviewDeferred(message.votes, message.edit)
            else:
                yield from _review(question, held, message.votes, message.edit, ctx)
        case CallSettled():
            yield events.AskClosed(message.outcome)
            yield _answer(question, held, message)
        case Withdraw():
            yield from _withdraw(question, held, ctx)
        case Suspend() if message.paused != question.paused:
            yield events.AskSuspended(message.paused)
            if (review := question.deferred) and not question.paused:
                yield from _review(question, held, review.votes, review.edit, ctx)
        case Drawn() if message.draw_id == question.allowance.draw_id:
            yield from _drawn(question, held, message, ctx)
        case _ if _awaits_catalog(question) and held.tool in ctx.world.catalog:
            yield events.AskClosed("listed")
            yield _to_task(question, CallWaits(held.call_id))
            yield from _ask(question, held, ctx)
    if question.done or not question.allowance.is_awaited:
        yield from question.allowance.end()  # What was not used at once is given back.


def agenda(question: Question, ctx: Ctx) -> Agenda:
    return Agenda(watching=True) if _awaits_catalog(question) else IDLE


def _awaits_catalog(question: Question) -> bool:
    return not (question.held and question.held.requirements) and not question.allowance.draw_id


def _drawn(question: Question, held: events.AskHeld, answer: Drawn, ctx: Ctx) -> Decisions:
    """Once every account has answered, the action is judged again under the present policies."""
    yield from question.allowance.hear(answer, Asker("policy", question.about.home), ctx)
    if question.allowance.is_awaited:
        return
    if not held.requirements:
        yield events.AskClosed("drawn")
        yield from _ask(question, held, ctx)
    elif (review := question.deferred) and not question.paused:
        yield from _review(question, held, review.votes, review.edit, ctx)


def _unpaid(question: Question, judgement: Judgement, ctx: Ctx) -> list[str]:
    """The accounts that have yet to allow the action."""
    if question.allowance.is_granted:
        return []
    return ctx.world.budgets.accounts(question.about, judgement.capability)


def _draw(question: Question, accounts: list[str], ctx: Ctx) -> Decisions:
    if not question.allowance.draw_id:
        yield from question.allowance.begin(accounts, Asker("policy", question.about.home), ctx)


def _ask(question: Question, ask: Asked, ctx: Ctx) -> Decisions:
    if ask.kind != "task" and ask.tool not in ctx.world.catalog:
        yield _held(ask, [], ask.arguments)
        lacks = f"The catalog has no tool {ask.tool!r}. Start the tools service with the app."
        yield _to_task(question, CallWaits(ask.call_id, stranded=lacks))
        return
    judgement = _judge(ctx.world.book, question, ask, ask.arguments, ctx)
    requirements = quorum.joined([], judgement.requirements)
    for_people = bool(ask.tool) and ctx.world.catalog[ask.tool].service == "approvals"
    acts_now = judgement.verdict == "allow" and ask.kind != "unknown_outcome" and not for_people
    if acts_now and (accounts := _unpaid(question, judgement, ctx)):
        yield _held(ask, [], ask.arguments)
        yield from _draw(question, accounts, ctx)
        return
    if ask.kind == "unknown_outcome":  # A person is always asked; the verdict follows their vote.
        requirements = requirements or [Requirement("unknown-outcome")]
    else:
        verdict = _verdict(ask, judgement, [], ctx)
        if ctx.world.shadow:
            shadow = _judge(ctx.world.shadow, question, ask, ask.arguments, ctx)
            verdict = msgspec.structs.replace(
                verdict, shadow_verdict=shadow.verdict, shadow_rule=shadow.rule
            )
        yield verdict
    if for_people and judgement.verdict != "deny":
        text = msgspec.json.decode(judgement.arguments)["question"]
        ask = Ask("question", ask.call_id, ask.tool, "", ask.context, text)
        requirements = requirements or [Requirement("question")]
    if requirements:
        yield from _put_to_people(question, _held(ask, requirements, judgement.arguments), ctx)
    elif judgement.verdict == "allow":
        yield from _release(question, ask, judgement, ctx)
    else:
        yield _answer(question, ask, _denial(ask, judgement))


def _put_to_people(question: Question, held: events.AskHeld, ctx: Ctx) -> Decisions:
    yield held
    spec = ctx.world.catalog.get(held.tool)
    decisions = spec.decisions if spec and held.kind == "action" else []
    shown = Ask(held.kind, held.call_id, held.tool, held.arguments, "", held.reason)
    request = OpenRequest(shown, spec.parameters if spec else "", held.requirements, decisions)
    yield Send(topics.APPROVALS_INBOX, ctx.stream, request)
    yield _to_task(question, CallWaits(held.call_id, request_id=ctx.stream))


def _review(
    question: Question, held: events.AskHeld, votes: list[Vote], edit: str | None, ctx: Ctx
) -> Decisions:
    arguments = held.arguments if edit is None else edit
    judgement = _judge(ctx.world.book, question, held, arguments, ctx)
    if judgement.verdict == "deny":
        yield _verdict(held, judgement, [], ctx)
        final = edit is None and held.kind != "unknown_outcome"
        yield _reply(Reviewed("denied" if final else "refused", judgement.reason), ctx)
        if final:
            yield events.AskClosed("denied")
            yield _answer(question, held, _denial(held, judgement))
        return
    # A request never gets easier to pass, or one person could edit a quorum away.
    requirements = quorum.joined(held.requirements, judgement.requirements)
    if edit is None and judgement.arguments != held.arguments:
        votes = []  # The tool's defaults changed, and nobody has seen these arguments.
    edited = held.edited or edit is not None
    if not quorum.is_met(requirements, votes, question.about.requested_by):
        yield _verdict(held, judgement._replace(verdict="require_approval"), [], ctx)
        yield msgspec.structs.replace(_held(held, requirements, judgement.arguments), edited=edited)
        yield _reply(Reviewed("needs_votes", "", judgement.arguments, requirements), ctx)
        return
    if accounts := _unpaid(question, judgement, ctx):
        yield events.ReviewDeferred(votes, edit)
        yield from _draw(question, accounts, ctx)
        return
    approvers = [vote.approver for vote in votes]
    yield _verdict(held, judgement._replace(verdict="allow"), approvers, ctx)
    yield events.AskClosed("released")
    yield _reply(Reviewed("released", "", judgement.arguments, requirements), ctx)
    yield _to_task(question, CallApproved(held.call_id, approvers, judgement.arguments * edited))
    yield from _release(question, held, judgement, ctx)


def _withdraw(question: Question, held: events.AskHeld, ctx: Ctx) -> Decisions:
    yield events.AskClosed("withdrawn")
    if held.requirements:
        yield Send(topics.APPROVALS_INBOX, ctx.stream, Withdraw())
    if held.kind != "unknown_outcome":
        error = "The call did not run. It was withdrawn."
        yield _answer(question, held, CallSettled(held.call_id, "cancelled", error=error))


def _release(question: Question, ask: Asked, judgement: Judgement, ctx: Ctx) -> Decisions:
    yield _order(question, ask, judgement, ctx)
    yield from question.allowance.end({"calls": 1} if question.allowance.is_granted else None)


def _order(question: Question, ask: Asked, judgement: Judgement, ctx: Ctx) -> Send:
    if ask.kind == "task":
        return _to_task(question, CallSettled(ask.call_id, "ok"))
    if ask.kind == "unknown_outcome":
        return Send(topics.TOOLS_ORDERS, ask.call_id, Rerun(ctx.stream))
    # Rules that read the evidence need it again if the call's outcome becomes unknown. A rule
    # that comes later finds null, and so denies instead of seeing no evidence.
    spec = ctx.world.catalog[ask.tool]
    if spec.service == "executor":
        return _to_task(
            question, CallSettled(ask.call_id, "ok", judgement.arguments, is_order=True)
        )
    needed = judgement.read_context or spec.reads_context
    context = ask.context if needed or not ask.context else "null"
    return Send(_ORDERS[spec.service], ask.call_id, Order(ask.tool, judgement.arguments, context))


def _judge(book: Book, question: Question, ask: Asked, arguments: str, ctx: Ctx) -> Judgement:
    tool = "" if ask.kind == "task" else ask.tool
    judgement, allowance = (
        book.judge(question.about, tool, arguments, ask.context),
        question.allowance,
    )
    if not allowance.refusal or judgement.verdict == "deny":
        return judgement
    return judgement._replace(
        verdict="deny",
        rule=BUDGET_RULE + allowance.refused_by.budget,
        policy_version=ctx.world.budgets.versions.get(allowance.refused_by.code, ""),
        reason=allowance.refusal,
        requirements=(),
    )


def _denial(ask: Asked, judgement: Judgement) -> CallSettled:
    code = (
        "budget_exceeded" if ask.kind == "task" and judgement.rule.startswith(BUDGET_RULE) else ""
    )
    return CallSettled(ask.call_id, "denied", error=judgement.reason, error_code=code)


def _verdict(ask: Asked, judged: Judgement, approvers: list[str], ctx: Ctx) -> events.VerdictGiven:
    return events.VerdictGiven(
        call_id=ask.call_id,
        capability=judged.capability,
        tool=ask.tool,
        verdict=judged.verdict,
        rule=judged.rule,
        policy_version=judged.policy_version,
        policy_changes=ctx.world.ledger.changes,
        approvers=approvers,
        arguments=judged.arguments,
        context=ask.context if ask.kind == "task" or judged.read_context else "",
        reason=judged.reason,
    )


def _held(ask: Asked, requirements: list[Requirement], arguments: str) -> events.AskHeld:
    return events.AskHeld(
        ask.kind, ask.call_id, ask.tool, requirements, False, arguments, ask.context, ask.reason
    )


def _answer(question: Question, ask: Asked, settled: CallSettled) -> Send:
    """To whoever asked. The tools service settles its own calls, since a late result may race."""
    if ask.kind == "unknown_outcome":
        return Send(topics.TOOLS_ORDERS, ask.call_id, settled)
    return _to_task(question, settled)


def _to_task(question: Question, body: Record) -> Send:
    return Send(topics.EXECUTOR_INBOX, question.about.task_id, body)


def _reply(reviewed: Reviewed, ctx: Ctx) -> Send:
    return Send(topics.APPROVALS_INBOX, ctx.stream, reviewed)
