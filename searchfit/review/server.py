"""Serving the page on loopback."""

import socket
import threading
from typing import Any

from werkzeug.serving import WSGIRequestHandler, make_server

from searchfit.review.pages import build
from searchfit.review.session import Session
from searchfit_core.errors import SearchfitError

HOST, USUAL_PORT = "127.0.0.1", 8642


class Review:
    """A review page that is being served at `url`, until `close` or the end of a `with` block."""

    def __init__(self, session: Session, port: int | None) -> None:
        with _listen(port) as listener:
            port = listener.getsockname()[1]
            self._server = make_server(HOST, port, build(session), True, 1, _Quiet, fd=listener.fileno())
        self.url, self._session = f"http://{HOST}:{port}/", session
        for work in (self._server.serve_forever, session.prepare):
            threading.Thread(target=work, daemon=True).start()

    @property
    def summary(self) -> dict[str, str]:
        return {"url": self.url}

    def wait(self) -> None:
        """Serve until the process is interrupted."""
        with self:
            while not self._session.closing.wait(1):
                pass

    def close(self) -> None:
        """Stop serving, once any search or save that is under way has ended."""
        self._server.shutdown()
        self._session.close()

    def __enter__(self) -> "Review":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Review(url={self.url!r})"


class _Quiet(WSGIRequestHandler):
    def log(self, *_: Any) -> None:
        """A line for each request would put users' queries in the terminal."""


def _listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server((HOST, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return socket.create_server((HOST, 0))
        raise SearchfitError(
            f"Port {port} cannot be used: {error.strerror}. Give another as --port, or 0 for any free one."
        ) from error
