"""Tokens of an identity provider, sign-in links and rate limits, on clocks that the tests move."""

import asyncio
from itertools import count

import jwt
import pytest

from remit.clock import now
from remit.errors import RemitError
from remit.local import sign_in
from remit.settings import Settings
from remit_gateway.access import Caller
from remit_gateway.limits import Limits
from remit_gateway.problems import Refused
from remit_gateway.tokens import Tokens
from tests.issuer import AUDIENCE, Issuer, running_issuer


@pytest.fixture
def issuer():
    with running_issuer() as running:
        yield running


def tokens_of(issuer, clock=None, **given):
    settings = Settings(gateway_url="-", oidc_issuer=issuer.url, oidc_audience=AUDIENCE, **given)
    return Tokens(settings, clock or count(0, 3).__next__)


async def status(tokens, token):
    try:
        await tokens.caller(token)
    except Refused as refused:
        return refused.status
    return 200


def test_claims_give_the_name_the_roles_and_the_scope(issuer):
    issuer.rotate("RS256")
    claims = {"email": "a@example.org", "realm": {"roles": ["approver", 7]}, "https://x.y/org": 12}
    tokens = tokens_of(
        issuer,
        oidc_name_claim="email",
        oidc_roles_claim="realm.roles",
        oidc_scope_claims={"tenant": "https://x.y/org"},
    )

    caller = asyncio.run(tokens.caller(issuer.token(**claims)))

    assert (caller.name, caller.roles) == ("a@example.org", ("approver",))
    assert (caller.scope, caller.local) == ({"tenant": "12"}, False)
    assert asyncio.run(status(tokens, issuer.token(email="a@example.org"))) == 401


def test_a_token_that_is_not_quite_right_is_refused(issuer):
    (key_id,), other = issuer.keys, Issuer()
    other.url, other.keys = issuer.url, dict(zip(issuer.keys, other.keys.values(), strict=True))
    claims = jwt.decode(issuer.token(), options={"verify_signature": False})
    tokens, wrong = tokens_of(issuer), [other.token(), "a.b.c", issuer.token(lasts=-60)]
    shared = jwt.PyJWK({"kty": "oct", "k": "k" * 44})
    changes = {"aud": "billing"}, {"iss": "https://other"}, {"exp": None}, {"sub": " "}
    wrong += [issuer.token(**change) for change in changes]
    wrong += [
        jwt.encode(claims, k, a, {"kid": key_id}) for k, a in [(None, "none"), (shared, "HS256")]
    ]
    other.rotate("RS256")
    other.keys = dict(zip(issuer.keys, other.keys.values(), strict=True))

    async def statuses():
        return [await status(tokens, each) for each in [issuer.token(), *wrong, other.token()]]

    assert asyncio.run(statuses()) == [200] + [401] * (len(wrong) + 1)


def test_keys_rotate_and_outlast_a_short_outage(issuer):
    moment, old = [0], issuer.token()
    tokens = tokens_of(issuer, lambda: moment[0])

    async def at(seconds, *given):
        moment[0] = seconds
        return set(await asyncio.gather(*(status(tokens, each) for each in given)))

    async def story():
        assert await at(0, old, old) == {200}
        issuer.rotate()
        new = issuer.token()
        assert await at(10, *[new] * 20) == {200}
        assert await at(20, old) == {401}
        assert issuer.fetches == 3
        issuer.is_down = True
        assert await at(1000, new) == {200}
        assert await at(5000, new) == {503}

    asyncio.run(story())


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"oidc_issuer": "https://id.example"}, "REMIT_OIDC_AUDIENCE"),
        ({"oidc_issuer": "http://id.example", "oidc_audience": "a"}, "https"),
    ],
)
def test_unsafe_settings_are_refused_at_the_start(given, cause):
    with pytest.raises(RemitError, match=cause):
        Tokens(Settings(gateway_url="-", **given))


def test_a_sign_in_link_needs_the_local_key_and_lapses():
    later, earlier = now() + 60_000, now() - 1
    prolonged = sign_in.token("key", earlier).replace(f"{earlier:x}", f"{later:x}")

    assert sign_in.is_valid(sign_in.link("http://x", "key").partition("=")[2], "key")
    for token in sign_in.token("key", earlier), sign_in.token("other", later), prolonged, "link_":
        assert not sign_in.is_valid(token, "key")
    assert not sign_in.is_valid(sign_in.token("", later), "")


def test_each_credential_has_its_own_rate_and_a_batch_may_overdraw():
    moment, one, other = [0], Caller("one", ()), Caller("other", ())
    limits = Limits(Settings(gateway_url="-", rate_limit=2), lambda: moment[0])

    limits.charge(one, 30)
    limits.charge(other)
    moment[0] = 10
    with pytest.raises(Refused, match="over its limit of 2 a second"):
        limits.charge(one)
    moment[0] = 10.5
    limits.charge(one)
