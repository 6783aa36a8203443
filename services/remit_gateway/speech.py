"""Text to speech, from a server that has OpenAI's `POST /audio/speech`."""

import asyncio
import re
import textwrap
from functools import cache
from urllib.parse import urlsplit

import httpx

from remit.hosts import is_loopback
from remit.settings import Settings
from remit_gateway.problems import Refused

MEDIA_TYPE = "audio/mpeg"
MAX_SPOKEN = 10_000
_PASSAGE = 400
_MAX_CLIP_BYTES = 2 << 20
_PATIENCE = 30
_SENTENCE_END = re.compile(r"(?<=[.!?\u3002])\s+|\n")


def passages(text: str) -> list[str]:
    """Whole sentences where they fit. Short clips begin to play sooner, and take little memory."""
    found: list[str] = []
    for sentence in _SENTENCE_END.split(text[:MAX_SPOKEN]):
        for part in textwrap.wrap(sentence, _PASSAGE):
            if found and len(found[-1]) + len(part) < _PASSAGE:
                found[-1] += f" {part}"
            else:
                found.append(part)
    return found


async def speak(settings: Settings, text: str) -> bytes:
    """One whole clip."""
    key = settings.speech_api_key.get_secret_value()
    headers = {"authorization": f"Bearer {key}"} if key else {}
    body = {"model": settings.speech_model, "voice": settings.speech_voice, "input": text}
    clip = bytearray()
    try:
        request = _client(settings.speech_url).stream(
            "POST", "audio/speech", headers=headers, json=body | {"response_format": "mp3"}
        )
        async with asyncio.timeout(_PATIENCE), request as answer:
            if answer.status_code != 200:  # Its words are not passed on: they may quote the key.
                raise _failed(f"answered {answer.status_code}")
            async for chunk in answer.aiter_bytes():
                clip += chunk
                if len(clip) > _MAX_CLIP_BYTES:
                    raise _failed(f"sent a clip of more than {_MAX_CLIP_BYTES} bytes")
    except (httpx.HTTPError, httpx.InvalidURL, ValueError, TimeoutError) as error:
        raise _failed(f"did not answer ({type(error).__name__})") from None
    return bytes(clip)


@cache
def _client(url: str) -> httpx.AsyncClient:
    is_local = is_loopback(urlsplit(url).hostname or "")
    return httpx.AsyncClient(base_url=url, trust_env=not is_local, timeout=None)


def _failed(how: str) -> Refused:
    remedy = "Check the gateway's REMIT_SPEECH_URL, _API_KEY, _MODEL and _VOICE."
    return Refused(502, "speech_failed", f"The speech server {how}.", remedy)
