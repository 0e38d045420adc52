"""The review app's web server, which listens on loopback and answers only to its token."""

import json
import re
import secrets
import socket
import threading
from collections.abc import Awaitable, Callable

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from ..errors import TypicaError
from .images import full_picture
from .page import page
from .reviewing import Reviewing, StalePageError

HOST = "127.0.0.1"

# A tunnel may change the port, but another name means that some web page has pointed it here.
_NAMES = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
# The address of a picture names its scene, so what it gives never changes.
_LASTING = {"Cache-Control": "private, max-age=86400, immutable"}

Handler = Callable[[Request, bytes], Response]


def application(reviewing: Reviewing, token: str) -> Starlette:
    """Make the web application.

    The token travels in each request's query, and never in a cookie, which a browser would also
    send to every other port of the host.

    Parameters
    ----------
    reviewing : Reviewing
    token : str
        The secret without which every request is refused.

    Returns
    -------
    Starlette
    """

    def scene(request: Request) -> str:
        return request.query_params.get("scene", "")

    def view(request: Request, body: bytes) -> Response:
        answer = reviewing.answer(scene(request), request.path_params["view"], json.loads(body))
        return Response(answer, media_type="application/json")

    def decide(request: Request, body: bytes) -> Response:
        answer = reviewing.decide(scene(request), json.loads(body))
        return Response(answer, media_type="application/json")

    def start(request: Request, _: bytes) -> Response:
        reviewing.jobs[request.path_params["job"]].start()
        return JSONResponse({})

    def thumbnail(request: Request, _: bytes) -> Response:
        jpeg = reviewing.thumbnail(scene(request), request.path_params["position"])
        return Response(jpeg, 200, _LASTING, "image/jpeg") if jpeg else Response(None, 204)

    def original(request: Request, _: bytes) -> Response:
        shown, position = reviewing.scene_called(scene(request)), request.path_params["position"]
        found = full_picture(shown, int(shown.checked([position])[0]))
        return Response(found[0], 200, _LASTING, found[1]) if found else Response(None, 204)

    routes: dict[tuple[str, str], Handler] = {
        ("GET", "/"): lambda *_: HTMLResponse(page()),
        ("GET", "/status"): lambda *_: JSONResponse(reviewing.follow()),
        ("GET", "/thumbnails/{position:int}"): thumbnail,
        ("GET", "/originals/{position:int}"): original,
        ("POST", "/views/{view}"): view,
        ("POST", "/decisions"): decide,
        ("POST", "/jobs/{job}"): start,
        ("GET", "/{anything:path}"): lambda *_: PlainTextResponse("There is no such page.", 404),
    }
    return Starlette(
        routes=[
            Route(path, _guarded(handler, token), methods=[method])
            for (method, path), handler in routes.items()
        ]
    )


def _guarded(handler: Handler, token: str) -> Callable[[Request], Awaitable[Response]]:
    """Run a handler in a thread for those who have the token, and turn its errors into answers."""

    async def respond(request: Request) -> Response:
        given = request.query_params.get("token", "").encode(errors="replace")
        is_local = _NAMES.fullmatch(request.headers.get("host", ""))
        if not is_local or not secrets.compare_digest(given, token.encode()):
            refusal = "Open the whole address that `typica review` printed, with its token."
            return PlainTextResponse(refusal, 403)
        try:
            return await run_in_threadpool(handler, request, await request.body())
        except StalePageError as error:
            return _refusal(str(error), 409)
        except TypicaError as error:
            return _refusal(str(error), 400)
        except Exception as error:
            return _refusal(f"{type(error).__name__}: {error}", 500)

    async def endpoint(request: Request) -> Response:
        response = await respond(request)
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    return endpoint


def _refusal(message: str, status: int) -> Response:
    return PlainTextResponse(message.encode(errors="backslashreplace"), status)


class Server:
    """The review app, served by a thread of this process from the moment that it is made.

    Parameters
    ----------
    reviewing : Reviewing
    port : int
        With 0, the system chooses a free one.

    Attributes
    ----------
    url : str
        The address to open, with its token.
    thread : threading.Thread
        It ends when the server has stopped.

    Raises
    ------
    TypicaError
        If the port is taken.
    """

    def __init__(self, reviewing: Reviewing, port: int) -> None:
        try:
            listener = socket.create_server((HOST, port))
        except (OSError, OverflowError) as error:
            raise TypicaError(
                f"The port {port} cannot be used ({error}): name another with --port, "
                "or leave that out to get a free one."
            ) from error
        # Without this, each answer's body would wait 40 ms for the receipt of its head.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        token = secrets.token_urlsafe(24)
        self.url = f"http://{HOST}:{listener.getsockname()[1]}/?token={token}"
        settings = uvicorn.Config(
            application(reviewing, token),
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=5,
        )
        self._reviewing, self._server = reviewing, uvicorn.Server(settings)
        self.thread = threading.Thread(target=self._server.run, args=[[listener]], daemon=True)
        self.thread.start()
        reviewing.warm()

    def stop(self) -> None:
        """Finish the requests in hand, stop listening, and end any job."""
        self._server.should_exit = True
        self.thread.join()
        self._reviewing.close()
