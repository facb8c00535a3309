"""Lets the applications that tests build share their prepared routes.

FastAPI prepares an included router on each application's first request, which takes longer than most tests do.
Our routers are constants and find their engine through the request, so the first preparation serves every application.
"""

from fastapi import FastAPI

_include_router = FastAPI.include_router
_prepared = {}


def install():
    FastAPI.include_router = _include_prepared_router


def _include_prepared_router(app, router):
    _include_router(app, router)
    app.router.routes[-1] = _prepared.setdefault(id(router), app.router.routes[-1])
