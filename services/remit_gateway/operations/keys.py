"""Making, listing and revoking API keys. No key reaches further than the one that made it."""

import secrets
from collections.abc import Mapping, Sequence

import msgspec

from remit.client.views import KeyInfo, Page
from remit.clock import now
from remit_gateway.access import Caller, May
from remit_gateway.gateway import Gateway
from remit_gateway.keyring import PREFIX, digest_of
from remit_gateway.problems import Refused, not_found
from remit_schemas.tables import ApiKey
from remit_schemas.topics import API_KEYS


async def create(
    gateway: Gateway, caller: Caller, name: str, roles: Sequence[str], scope: Mapping[str, str]
) -> KeyInfo:
    sight, scope = caller.require(May.ADMINISTER), caller.confine(scope)
    await gateway.follower.catch_up(API_KEYS)
    old = gateway.keyring.by_name.get(name)
    if old and not (old.revoked and sight.covers(None, old.scope)):
        raise Refused(
            409,
            "key_exists",
            f"There already is a key named {name!r}.",
            "Choose another name, or first revoke it with `remit keys revoke NAME`.",
        )
    secret = PREFIX + secrets.token_urlsafe(32)
    key = ApiKey(name, digest_of(secret), sorted(set(roles)), now(), scope)
    return msgspec.structs.replace(await _store(gateway, key), key=secret)


async def search(gateway: Gateway, caller: Caller) -> Page[KeyInfo]:
    return Page([_view(key) for _, key in sorted((await _visible(gateway, caller)).items())])


async def revoke(gateway: Gateway, caller: Caller, name: str) -> KeyInfo:
    if (key := (await _visible(gateway, caller)).get(name)) is None:
        raise not_found("key", name, "keys list")
    return await _store(gateway, msgspec.structs.replace(key, revoked=True))


async def _visible(gateway: Gateway, caller: Caller) -> dict[str, ApiKey]:
    sight = caller.require(May.ADMINISTER)
    await gateway.follower.catch_up(API_KEYS)
    return {name: k for name, k in gateway.keyring.by_name.items() if sight.covers(None, k.scope)}


async def _store(gateway: Gateway, key: ApiKey) -> KeyInfo:
    await gateway.publish(API_KEYS, [(key.name, key)])
    await gateway.follower.catch_up(API_KEYS)
    return _view(key)


def _view(key: ApiKey) -> KeyInfo:
    return KeyInfo(key.name, key.roles, key.created_at, key.revoked, scope=key.scope)
