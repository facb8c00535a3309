"""The HTTP application."""

from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI

from orchestrator.api import errors, protocols
from orchestrator.api.body_limit import BodyLimit
from orchestrator.api.rest import changes, routers
from orchestrator.api.run_watcher import Watcher
from orchestrator.api.trace_context import TraceContext
from orchestrator.engine.engine import Engine


def create_app(engine: Engine, *, dev: bool, control_socket: Path | None = None) -> FastAPI:
    app = FastAPI(
        title="Orchestrator",
        version=version("gated-orchestrator"),
        # FastAPI's pages of documentation load scripts from another host.
        docs_url=None,
        redoc_url=None,
        lifespan=protocols.lifespan,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.engine, app.state.dev, app.state.watcher = engine, dev, Watcher(engine)
    app.add_middleware(BodyLimit)
    if engine.tracer:
        app.add_middleware(TraceContext, tracer=engine.tracer)
    errors.install(app)
    changes.install(app)
    for router in routers.ROUTERS:
        app.include_router(router)
    protocols.install(app, control_socket)
    return app
