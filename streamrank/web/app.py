"""The routes, put together."""

from fastapi import FastAPI, Response
from starlette.middleware.cors import CORSMiddleware
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from streamrank.messages.outputs import RELEASE
from streamrank.web import api, judging, openapi, service
from streamrank.web.compere import routes as compere
from streamrank.web.gateway import Gateway
from streamrank.web.guard import Guard
from streamrank.web.replies import answer_errors


class _PageFiles(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        """A browser must not mix a cached script of the last release with those of this one."""
        response = await super().get_response(path, scope)
        response.headers["Cache-Control"] = "no-cache"
        return response


def build(gateway: Gateway) -> FastAPI:
    app = FastAPI(
        title="streamrank",
        version=RELEASE,
        description="Send comparisons, ask what to compare next, and read rankings.",
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.state.gateway = gateway
    for router in (api.router, judging.router, service.router, compere.router):
        app.include_router(router)
    app.mount("/static/swagger", StaticFiles(packages=[("fastapi_swagger", "resources")]))
    app.mount("/static", _PageFiles(directory=service.STATIC))
    app.openapi = lambda: openapi.document(app)  # type: ignore[method-assign]
    answer_errors(app)
    app.add_middleware(Guard, config=gateway.config, capacity=gateway.capacity)
    if origins := gateway.config.origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["ETag", "Retry-After"],
        )
    return app
