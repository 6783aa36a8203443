"""The console: static files that call /v1 from a browser. They hold no data, so need no key."""

from pathlib import Path

from fastapi import APIRouter, HTTPException
from fastapi.responses import FileResponse

_FOLDER = Path(__file__).with_name("static")
# Not left to `mimetypes`, which reads the host's tables: a module of another type does not run.
_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}
_FILES = {f.relative_to(_FOLDER).as_posix(): f for f in _FOLDER.rglob("*") if f.suffix in _TYPES}
_POLICY = (
    "default-src 'none'",
    *(f"{kind}-src 'self'" for kind in ("script", "style", "img", "connect")),
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With no Trusted Types policy allowed, the browser refuses to parse any string as markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "content-security-policy": "; ".join(_POLICY),
    "cross-origin-opener-policy": "same-origin",
    "referrer-policy": "same-origin",
}

router = APIRouter(include_in_schema=False)


@router.get("/")
async def console() -> FileResponse:
    return await console_file("index.html")


@router.get("/console/{name:path}")
async def console_file(name: str) -> FileResponse:
    if (file := _FILES.get(name)) is None:
        raise HTTPException(404)
    return FileResponse(file, headers=_HEADERS, media_type=_TYPES[file.suffix])
