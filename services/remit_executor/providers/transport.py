"""Posts JSON to a model server, and reads its answer whole or as server-sent events."""

import asyncio
import atexit
import json
import ssl
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from remit.hosts import is_loopback
from remit.limits import MAX_PAYLOAD_BYTES
from remit.models import ModelError
from remit.open_files import allow_connections
from remit_executor.providers.failures import failure

Json = dict[str, Any]
DONE = {"type": "done"}
"""The event that ends a stream of Chat Completions."""

# A stream wraps each token in some hundred bytes.
_MAX_ANSWER_BYTES = 16 * MAX_PAYLOAD_BYTES
# The runner times the whole attempt. This only spares it the wait for a host that is not there.
_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=10)


@dataclass(frozen=True)
class Server:
    url: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    secrets: list[str] = field(repr=False)
    url_setting: str
    key_setting: str

    @cached_property
    def host(self) -> str:
        with suppress(ValueError):
            if (parts := urlsplit(self.url)).scheme in ("http", "https") and parts.hostname:
                return parts.hostname
        raise ModelError(f"Set {self.url_setting} to the model server's address, with http(s)://.")

    @cached_property
    def _proxy(self) -> str | None:
        """Found once: aiohttp's own search takes two trips to a thread for each request."""
        if is_loopback(self.host) or proxy_bypass(self.host):
            return None
        proxies = getproxies()
        proxy = proxies.get(urlsplit(self.url).scheme) or proxies.get("all")
        if proxy and "://" not in proxy:
            return f"http://{proxy}"
        if proxy and not proxy.startswith(("http://", "https://")):
            raise ModelError(
                "Models cannot be called through the proxy that HTTPS_PROXY, HTTP_PROXY or "
                "ALL_PROXY names. Give an http:// or https:// proxy, or none."
            )
        return proxy

    async def post(
        self, path: str, body: Json, headers: Mapping[str, str], on_event: Callable[[Json], None]
    ) -> Json | None:
        """Gives the answer, or None if it came as events."""
        try:
            async with _session(asyncio.get_running_loop()).post(
                self.url.rstrip("/") + path,
                data=json.dumps(body, ensure_ascii=False).encode(errors="replace"),
                headers={**headers, **self.headers},
                proxy=self._proxy,
                ssl=_tls() if self.url.startswith("https") else True,
                allow_redirects=False,  # They would take the key to another server.
            ) as answer:
                if answer.status == 200 and answer.content_type == "text/event-stream":
                    async for data in events(_chunks(answer)):
                        on_event(DONE if data == b"[DONE]" else self._parsed(data, answer))
                    return None
                return self._parsed(b"".join([chunk async for chunk in _chunks(answer)]), answer)
        # The library's own messages may quote an address or a header, with its password.
        except (aiohttp.ClientError, OSError) as error:
            cause = type(getattr(error, "os_error", error)).__name__
            message = f"The server at {self.host} did not answer in full ({cause})."
            raise ModelError(message, "unavailable") from None
        except ValueError:
            raise ModelError(
                f"No request can be made of {self.url_setting} and {self.key_setting}. Look for "
                "a line break in a key or header, or for a password in the address."
            ) from None

    def _parsed(self, data: bytes, answer: aiohttp.ClientResponse) -> Json:
        try:
            value = json.loads(data)
        except (ValueError, RecursionError):
            value = data.decode(errors="replace")
        # A failure may come in the body of a 200, or in the middle of a stream.
        is_fine = (
            isinstance(value, dict) and not value.get("error") and value.get("type") != "error"
        )
        if answer.status == 200 and is_fine:
            return dict(value)
        raise self.failure(value, answer.status, answer.headers)

    def failure(
        self, body: object, status: int = 200, headers: Mapping[str, str] | None = None
    ) -> ModelError:
        error = failure(body, status, headers or {}, self.secrets)
        if error.kind == "authentication":
            error.message += f" Check {self.key_setting}, and the account that it belongs to."
        elif status == 404 or 300 <= status < 400:
            error.message += f" Check the model's name and {self.url_setting}."
        return error


async def events(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """The data of each event. Every provider repeats an event's name there."""
    pending = bytearray()
    data: list[bytes] = []
    async for chunk in chunks:
        pending += chunk
        if b"\n" not in chunk:
            continue
        *lines, pending = pending.split(b"\n")
        for line in lines:
            if line.startswith(b"data:"):
                data.append(bytes(line[5:].strip()))
            elif line.startswith(b"error:"):  # Older builds of llama.cpp fail this way.
                data.append(b'{"error":%b}' % bytes(line[6:]))
            elif not line.strip():
                if any(data):
                    yield b"\n".join(data)
                data = []
    if any(data):
        yield b"\n".join(data)


async def _chunks(answer: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    size = 0
    async for chunk in answer.content.iter_any():
        if (size := size + len(chunk)) > _MAX_ANSWER_BYTES:
            message = f"Its answer is over {_MAX_ANSWER_BYTES:,} bytes. Set max_tokens."
            raise ModelError(message, "bad_reply")
        yield chunk


@cache
def _tls() -> ssl.SSLContext:
    import httpx  # It trusts certifi's roots, or SSL_CERT_FILE or SSL_CERT_DIR, as the SDKs do.

    return httpx.create_ssl_context()


@cache
def _session(loop: asyncio.AbstractEventLoop) -> aiohttp.ClientSession:
    allow_connections()
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),  # The runner bounds the calls.
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"content-type": "application/json", "user-agent": "Remit"},
        timeout=_TIMEOUT,
    )

    @atexit.register
    def close() -> None:
        if loop.is_running():
            with suppress(TimeoutError):
                asyncio.run_coroutine_threadsafe(session.close(), loop).result(1)

    return session
