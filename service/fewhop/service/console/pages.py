"""The pages and their files. None holds any data, so they need no key, and ask for one."""

from collections.abc import Awaitable, Callable
from pathlib import Path

import fastapi_offline
from fastapi import FastAPI, HTTPException, Response

_STATIC = Path(__file__).with_name("static")
_SWAGGER = "swagger-ui-bundle.js", "swagger-ui.css"
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_OWN = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
# Trusted Types makes the browser itself refuse innerHTML and its like.
_STRICT = f"{_OWN}; style-src 'self'; img-src 'self'; require-trusted-types-for 'script'"
# Swagger UI and the report bring markup and styles of their own.
_HOSTING = f"{_OWN}; style-src 'self' 'unsafe-inline'; img-src 'self' data:"
_PAGES = {
    "/": ("index.html", _STRICT),
    "/docs": ("docs.html", _HOSTING),
    "/report": ("report.html", _HOSTING),
}


def add(app: FastAPI) -> None:
    for path, (name, policy) in _PAGES.items():
        app.get(path, include_in_schema=False)(_page((_STATIC / name).read_bytes(), policy))

    swagger = Path(fastapi_offline.__file__).with_name("static")
    files = {file.relative_to(_STATIC).as_posix(): file for file in _STATIC.rglob("*")}
    files |= {name: swagger / name for name in _SWAGGER}
    assets = {
        name: (file.read_bytes(), _TYPES[file.suffix])
        for name, file in files.items()
        if file.suffix in _TYPES
    }

    @app.get("/console/{name:path}", include_in_schema=False)
    async def asset(name: str) -> Response:
        if name not in assets:
            raise HTTPException(404)
        return response(*assets[name], _STRICT)


def response(content: bytes, media_type: str, policy: str) -> Response:
    headers = {
        "Content-Security-Policy": policy,
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-cache",  # or an upgrade could leave modules of two versions
    }
    return Response(content, headers=headers, media_type=media_type)


def _page(content: bytes, policy: str) -> Callable[[], Awaitable[Response]]:
    async def page() -> Response:
        return response(content, "text/html", policy)

    return page
