"""Tokens of an OpenID Connect provider, checked against the keys that it publishes."""

import asyncio
import math
import time
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import urlsplit

import httpx
import jwt
import structlog

from remit.errors import RemitError
from remit.hosts import is_loopback
from remit.settings import Settings
from remit_gateway.access import Caller
from remit_gateway.problems import Refused, quoted, unauthenticated, unavailable

# No HMAC: its key would be one that anybody can fetch.
_ALGORITHMS = [*(f"{k}{bits}" for k in ("RS", "PS", "ES") for bits in (256, 384, 512)), "EdDSA"]
_SKEW = 30
_FRESH, _USABLE, _BETWEEN_FETCHES = 300, 3600, 2
_LATEST_SECOND = 2**40

logger = structlog.get_logger()


class Tokens:
    def __init__(self, settings: Settings, clock: Callable[[], float] = time.monotonic) -> None:
        if not settings.oidc_audience:
            raise RemitError(
                "REMIT_OIDC_ISSUER is set, and REMIT_OIDC_AUDIENCE is not. Set it, or a token for "
                "any other service of that issuer would open this one."
            )
        _require_private(settings.oidc_jwks_url or settings.oidc_issuer)
        self._settings, self._clock = settings, clock
        self._keys: list[jwt.PyJWK] = []
        self._fetched = self._tried = -math.inf
        self._fetching: asyncio.Task[None] | None = None

    async def caller(self, token: str) -> Caller:
        settings = self._settings
        try:
            claims = jwt.decode(
                token,
                await self._key(jwt.get_unverified_header(token).get("kid")),
                _ALGORITHMS,
                options={"require": ["exp", "iss", "aud"]},
                audience=settings.oidc_audience,
                issuer=settings.oidc_issuer,
                leeway=_SKEW,
            )
        except (jwt.PyJWTError, TypeError, ValueError, OverflowError) as error:
            raise self._refused(str(error)[:200].rstrip(".")) from None
        roles = _claim(claims, settings.oidc_roles_claim)
        listed = roles.split() if isinstance(roles, str) else roles
        return Caller(
            self._text(claims, settings.oidc_name_claim),
            tuple(filter(_is_name, listed)) if isinstance(listed, list) else (),
            scope={name: self._text(claims, c) for name, c in settings.oidc_scope_claims.items()},
            expires_at=1000 * min(int(claims["exp"]) + _SKEW, _LATEST_SECOND),
        )

    def _text(self, claims: Mapping[str, Any], name: str) -> str:
        value = _claim(claims, name)
        if not _is_name(text := str(value) if type(value) is int else value):
            raise self._refused(f"Its claim {quoted(name)} is missing, or is not one line of text")
        return str(text)

    def _refused(self, cause: str) -> Refused:
        issuer, audience = self._settings.oidc_issuer, self._settings.oidc_audience
        remedy = f"Get a new one from {issuer}, for the audience {audience!r}."
        return unauthenticated(f"The token cannot be used: {cause}.", remedy)

    async def _key(self, key_id: str | None) -> jwt.PyJWK:
        """A key that is at hand serves while fresh ones are fetched. An unknown one may be new."""
        if self._find(key_id) is None:
            await asyncio.shield(self._refresh())
        elif self._clock() - self._fetched > _FRESH:
            self._refresh()
        if (found := self._find(key_id)) is not None:
            return found
        if self._fetched < self._tried:
            raise unavailable(f"The keys of {self._settings.oidc_issuer} cannot be fetched.")
        raise self._refused("Its issuer publishes no key of that id")

    def _find(self, key_id: str | None) -> jwt.PyJWK | None:
        usable = self._keys if self._clock() - self._fetched < _USABLE else []
        found = [key for key in usable if key_id in (None, key.key_id)]
        return found[0] if found and (key_id or len(found) == 1) else None

    def _refresh(self) -> "asyncio.Task[None]":
        """Callers share one fetch, and made-up key ids cannot have the issuer flooded."""
        if self._fetching is None or self._fetching.done():
            pause = self._tried + _BETWEEN_FETCHES - self._clock()
            self._fetching = asyncio.create_task(self._fetch(pause))
        return self._fetching

    async def _fetch(self, pause: float) -> None:
        await asyncio.sleep(max(0, pause))
        issuer, url = self._settings.oidc_issuer, self._settings.oidc_jwks_url
        proxied = not is_loopback(urlsplit(url or issuer).hostname or "")
        self._tried = self._clock()
        try:
            async with asyncio.timeout(10), httpx.AsyncClient(trust_env=proxied) as http:
                if not url:
                    discovery = f"{issuer.rstrip('/')}/.well-known/openid-configuration"
                    found = (await http.get(discovery)).raise_for_status().json()
                    if found["issuer"] != issuer:
                        raise RemitError(f"Set REMIT_OIDC_ISSUER to {found['issuer']!r}.")
                    _require_private(url := found["jwks_uri"])
                published = jwt.PyJWKSet.from_dict((await http.get(url)).raise_for_status().json())
        except Exception as error:  # Whatever a server that is not ours may have answered.
            logger.warning("cannot fetch the issuer's keys", issuer=issuer, cause=repr(error))
            return
        self._keys = [key for key in published.keys if key.public_key_use in (None, "sig")]
        self._fetched = self._clock()


def _claim(claims: Mapping[str, Any], name: str) -> Any:
    """A name may be a URL, or else a path such as `realm_access.roles`."""
    found: Any = claims
    for part in [name] if name in claims else name.split("."):
        found = found.get(part) if isinstance(found, dict) else None
    return found


def _is_name(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip()) and value.isprintable()


def _require_private(url: str) -> None:
    parts = urlsplit(url)
    if parts.scheme != "https" and not (
        parts.scheme == "http" and is_loopback(parts.hostname or "")
    ):
        raise RemitError(f"Keys from {url!r} could be forged on their way. Use an https address.")
