"""The one way in, for every protocol: from a credential to a caller, within its limits.

A console session is its caller, encrypted, in a cookie. So any replica can open it, and it ends
with the key or the token that it was made from.
"""

import asyncio
import base64
import getpass
import hmac
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple
from urllib.parse import unquote

import msgspec
from cryptography.exceptions import InvalidTag
from starlette.requests import cookie_parser

from remit.clock import now
from remit.local import sign_in
from remit.settings import Settings
from remit.vault import Vault
from remit_gateway.access import Caller
from remit_gateway.keyring import PREFIX, Keyring, digest_of
from remit_gateway.limits import Limits
from remit_gateway.model.follower import Follower
from remit_gateway.problems import Refused, quoted, unauthenticated
from remit_schemas.topics import API_KEYS, HOUR

_SESSION = "session"
_SESSION_MS = 12 * HOUR
_GET_A_KEY = (
    "Make one with `remit keys create NAME --role ROLE`, and set REMIT_API_KEY or send "
    "`Authorization: Bearer KEY`."
)


class Credential(NamedTuple):
    secret: str = ""
    """An API key or a token."""
    cookies: str = ""
    person: str = ""
    roles: Sequence[str] = ()
    """With `person`, a claim that only the local stack's credential may make."""

    @classmethod
    def of(cls, headers: Mapping[str, str], reads_only: bool = False) -> "Credential":
        """A browser adds cookies to whatever any page sends, so to act they need an `Origin`.

        The front has taken them from every request whose origin is not ours.
        """
        scheme, _, secret = headers.get("authorization", "").partition(" ")
        return cls(
            secret.strip() if scheme.lower() == "bearer" else "",
            headers.get("cookie", "") if reads_only or "origin" in headers else "",
            unquote(headers.get("remit-as", "")).strip(),
            [unquote(role.strip()) for role in headers.get("remit-roles", "").split(",") if role],
        )


class Door:
    def __init__(
        self, settings: Settings, vault: Vault, keyring: Keyring, follower: Follower
    ) -> None:
        self._vault, self._keyring, self._follower = vault, keyring, follower
        self._local_key = settings.local_key.get_secret_value()
        self._local = digest_of(self._local_key) if self._local_key else ""
        self.limits = Limits(settings)
        # Cookies ignore ports, so two stacks on one machine need a name each.
        self.cookie_name = f"remit-{vault.digest(b'cookie').hex()[:8]}"
        self._tokens = None
        if settings.oidc_issuer:
            from remit_gateway.tokens import Tokens

            self._tokens = Tokens(settings)

    async def admit(self, credential: Credential) -> Caller:
        self._follower.require_ready()  # Or the keys may be out of date.
        if credential.secret:
            caller = await self._identify(credential.secret)
        else:
            caller = self._resume(cookie_parser(credential.cookies).get(self.cookie_name, ""))
        self.charge(caller)
        if not (credential.person or credential.roles):
            return caller
        if caller.local:
            name = credential.person or caller.name
            return replace(caller, name=name, roles=tuple(credential.roles))
        raise Refused(
            403,
            "forbidden",
            f"{quoted(caller.name)} acts under its own name and roles only.",
            "Leave out --as and --role, which work on the local stack alone.",
        )

    def check(self, caller: Caller) -> None:
        """Refuses a caller whose credential has lapsed since it was admitted."""
        if 0 < caller.expires_at <= now():
            raise unauthenticated("The token or session has expired.", "Sign in again.")
        if caller.key not in ("", self._local) and caller.key not in self._keyring.by_digest:
            raise unauthenticated("The API key was revoked.", _GET_A_KEY)

    def charge(self, caller: Caller) -> None:
        """For each request or message."""
        self.check(caller)
        self.limits.charge(caller)

    async def lapse(self, caller: Caller) -> Refused:
        """Returns once the caller's credential is revoked or has expired."""
        while True:
            try:
                self.check(caller)
            except Refused as refused:
                return refused
            left = min(caller.expires_at - now(), HOUR) / 1000 if caller.expires_at else None
            with suppress(TimeoutError):
                async with asyncio.timeout(left):
                    await self._keyring.changed.wait()

    async def sign_in(self, secret: str) -> tuple[Caller, str]:
        """A session, and its cookie's value. `secret` may also come from a sign-in link."""
        if secret.startswith(sign_in.PREFIX):
            if not sign_in.is_valid(secret, self._local_key):
                detail = "The link has expired, or is another stack's."
                raise unauthenticated(detail, "Print a new one with `remit sign-in`.")
            secret = self._local_key
        caller, until = await self.admit(Credential(secret)), now() + _SESSION_MS
        caller = replace(caller, expires_at=min(until, caller.expires_at or until))
        sealed = self._vault.passing.encrypt(msgspec.msgpack.encode(caller), _SESSION)
        return caller, base64.urlsafe_b64encode(sealed).decode().rstrip("=")

    def _resume(self, cookie: str) -> Caller:
        if not cookie:
            raise unauthenticated("The request has no API key.", _GET_A_KEY)
        try:
            plain = self._vault.passing.decrypt(base64.urlsafe_b64decode(f"{cookie}=="), _SESSION)
            return msgspec.msgpack.decode(plain, type=Caller)
        except (InvalidTag, ValueError):
            raise unauthenticated("The session is not one of ours.", "Sign in again.") from None

    async def _identify(self, secret: str) -> Caller:
        digest, keyring = digest_of(secret), self._keyring
        if hmac.compare_digest(digest, self._local):
            return Caller(getpass.getuser(), (), local=True, key=digest)
        if self._tokens and secret.count(".") == 2:
            return await self._tokens.caller(secret)
        if secret.startswith(PREFIX) and digest not in keyring.by_digest:
            await self._follower.catch_up(API_KEYS)  # Another replica may just have made it.
        if (key := keyring.by_digest.get(digest)) is None:
            raise unauthenticated("The API key is unknown or revoked.", _GET_A_KEY)
        return Caller(key.name, tuple(key.roles), scope=key.scope, key=digest)
