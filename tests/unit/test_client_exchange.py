"""What the client does with each answer. No I/O is needed to see it."""

import httpx
import pytest

from remit.client import GatewayError, oversight, oversight_verbs, verbs
from remit.client.exchange import Exchange
from remit.errors import RemitError
from remit.settings import Settings


def moves(steps, patience=30):
    settings = Settings(gateway_url="http://127.0.0.1:1", api_key="k")
    return Exchange(settings, None, (), patience).moves(steps)


@pytest.mark.parametrize("trouble", [httpx.ReadError("lost"), httpx.Response(503)])
@pytest.mark.parametrize(
    ("verb", "id_field"), [(verbs.submit, b'"goal_id":"'), (verbs.respond, b'"decision_id":"')]
)
def test_a_lost_answer_is_asked_for_again_under_the_same_id(verb, id_field, trouble):
    exchange = moves(verb("a", "b"))
    first = next(exchange)

    assert isinstance(exchange.send(trouble), float)
    assert next(exchange).content == first.content
    assert id_field in first.content


@pytest.mark.parametrize(
    ("outcome", "code"),
    [
        (httpx.ConnectError("refused"), "unreachable"),
        (httpx.Response(404, text="<html>"), "unexpected_answer"),
    ],
)
def test_what_is_no_gateway_is_named(outcome, code):
    exchange = moves(verbs.keys(), patience=0)
    next(exchange)

    with pytest.raises(GatewayError, match="REMIT_GATEWAY_URL") as raised:
        exchange.send(outcome)

    assert raised.value.code == code


def test_context_that_json_cannot_hold_is_refused_before_sending():
    with pytest.raises(RemitError, match="`context` must be plain data"):
        verbs.submit("a", "b", context=object())


@pytest.mark.parametrize("trouble", [httpx.ReadError("lost"), httpx.Response(503)])
def test_an_inquiry_that_may_have_begun_is_not_sent_again(trouble):
    exchange = moves(oversight_verbs.reindex(oversight.Reindexing()))
    next(exchange)
    assert isinstance(exchange.send(httpx.Response(429)), float)
    next(exchange)

    with pytest.raises(GatewayError):
        exchange.send(trouble)
