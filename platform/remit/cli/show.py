"""A task, a thread and a request, as people read them."""

import json
import shlex
from collections.abc import Iterator

from remit.cli.text import moment, one_line, print_fields
from remit.client.views import Ruling, Task, Thread
from remit.turn import Message
from remit_schemas.public import ApprovalRequest

_MET = {True: "Met", False: "Not met", None: "Not reported"}


def show_task(task: Task, with_output: bool = True) -> None:
    tokens = task.input_tokens or task.output_tokens
    print_fields(
        [
            ("Task", task.task_id),
            ("Parent", task.parent_task_id),
            ("Thread", task.thread_id),
            ("Agent", task.agent),
            ("Requested by", task.requested_by),
            ("Scope", _pairs(task.scope)),
            ("Status", task.status),
            ("Stranded", task.stranded),
            ("Error", task.error_code and f"{task.error_code}: {task.error or ''}"),
            *(("Warning", warning) for warning in task.warnings),
            ("Tokens", f"{task.input_tokens} in, {task.output_tokens} out" if tokens else None),
            ("Cost", task.cost_usd and f"${task.cost_usd:.4f}"),
            *((_MET[each.met], each.name) for each in task.criteria),
            ("Explanation", task.explanation),
            ("Output", task.output if with_output else None),
        ]
    )


def show_thread(thread: Thread) -> None:
    print_fields(
        [
            ("Thread", thread.thread_id),
            ("Agent", thread.agent),
            ("Requested by", thread.requested_by),
            ("Scope", _pairs(thread.scope)),
            ("Status", thread.status),
        ]
    )
    for task in thread.tasks:
        print()
        facts = task.task_id, task.agent, moment(task.created_at), task.status, task.error_code
        print_fields([("Task", ", ".join(filter(None, facts)))])
        print_fields(field for message in task.messages for field in _said(message))


def _said(message: Message) -> Iterator[tuple[str, object]]:
    yield message.role.capitalize(), message.content
    for each in message.attachments:
        yield "Attached", f"{each.name or each.url or 'data'} ({each.media_type})"
    for call in message.tool_calls:
        yield "Calls", f"{call.name}({json.dumps(call.arguments, ensure_ascii=False)})"


def show_request(request: ApprovalRequest) -> None:
    """Nothing is cut: an approver must see all that they approve."""
    roles = (
        request.required_roles
        and f", by people with the role {' or '.join(request.required_roles)}"
    )
    refusal, root = request.refusal, request.root_task_id
    action = [("Tool", request.tool), ("Arguments", request.arguments), ("Reason", request.reason)]
    print_fields(
        [
            ("Request", request.request_id),
            ("Status", f"{request.status}, revision {request.revision}"),
            ("Task", f"{request.task_id} of agent {request.agent}"),
            ("Root task", None if root == request.task_id else root),
            ("Requested by", request.requested_by),
            ("Scope", _pairs(request.scope)),
            ("Kind", request.kind),
            *([("Question", request.reason)] if request.kind == "question" else action),
            ("Rule", request.rule),
            ("Votes needed", f"{request.quorum}{roles or ''}"),
            ("Voted", ", ".join(request.approvers)),
            ("Refused", refusal and f"{refusal.approver}: {refusal.reason}"),
            ("Expires", moment(request.expires_at)),
        ]
    )


def show_pending(task: Task, local: bool) -> None:
    for request in task.requests:
        print()
        show_request(request)
        show_how_to_decide(request, local)


def show_how_to_decide(request: ApprovalRequest, local: bool) -> None:
    roles = [word for role in request.required_roles[:1] for word in ("--role", role)]
    person = ["--as", "NAME", *roles] if local else []
    revision = ["--revision", str(request.revision)] if request.revision != 1 else []
    needs = {"edit": ["--set", "FIELD=VALUE"], "respond": ["MESSAGE"]}
    print("\nDecide it with one of:")
    for choice in request.allowed_decisions:
        words = [choice, request.request_id or "", *needs.get(choice, []), *revision, *person]
        print(f"  remit approvals {one_line(shlex.join(words))}")


def show_ruling(ruling: Ruling) -> None:
    request = ruling.request
    if ruling.outcome == "queued":
        words = "is not ruled on yet, and stays queued. On a paused task it waits for the resume"
    elif request.status == "pending":
        words = f"counts, and the request needs more. So far: {', '.join(request.approvers)}"
    else:
        words = f"counts. The request is {request.status}"
    print(f"The decision {words}.")


def _pairs(values: dict[str, str]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items())
