"""What callers may give as a goal's input and attachments."""

import json

import msgspec
import pytest

from remit import Message, RemitError, ToolCall
from remit.client import verbs
from remit.client.bodies import GoalBody
from remit_schemas.public import Attachment


def sent(input, **options):
    """The goal as the gateway reads it."""
    body = msgspec.json.encode(verbs.goal("a", input, **options))
    return msgspec.json.decode(body, type=GoalBody).record()


def test_the_last_message_is_the_input():
    picture = Attachment("image/png", b"\x89")
    said = [
        ("system", "Be brief."),
        {"role": "user", "content": "Hi"},
        Message("assistant", "Hello"),
        Message("user", "What is this?", attachments=[picture]),
    ]

    goal = sent(said, save=False, stream=True)

    assert (goal.input, goal.attachments) == ("What is this?", [picture])
    assert [each["role"] for each in json.loads(goal.messages)] == ["system", "user", "assistant"]
    assert (goal.save, goal.stream) == (False, True)


def test_attachments_are_paths_or_addresses(tmp_path):
    (tmp_path / "notes.md").write_text("# Notes")
    address = "https://example.com/a.png?size=2"

    assert sent("Look", attachments=[tmp_path / "notes.md", address]).attachments == [
        Attachment("text/markdown", b"# Notes", name="notes.md"),
        Attachment("image/png", url=address),
    ]


def test_a_mapping_is_sent_as_json():
    assert json.loads(verbs.goal("a", {"order": [1]}).input) == {"order": [1]}


@pytest.mark.parametrize(
    ("input", "attachments", "cause"),
    [
        ([], [], "must be text"),
        ({"order": object()}, [], "plain data"),
        ([("assistant", "Hello")], [], "End with the user's"),
        ([("tool", "4"), ("user", "So?")], [], "'tool'"),
        (["Hello"], [], "cannot be used"),
        ([Message("assistant", "", [ToolCall("t")]), ("user", "So?")], [], "use a thread"),
        ("Look", ["missing.png"], "Check its path"),
        ("Look", ["https://example.com/a"], "does not tell"),
        ("Look", [Attachment("image/png")], "either `data` or `url`"),
    ],
)
def test_what_cannot_be_a_goal_is_refused_before_sending(input, attachments, cause):
    with pytest.raises(RemitError, match=cause):
        verbs.goal("a", input, attachments=attachments)
