"""The review page's server. It listens on loopback, and every address starts with a secret."""

import logging
import secrets
import tempfile
import webbrowser
from contextlib import closing
from pathlib import Path
from typing import Any, Literal

from flask import Flask, Response, abort, request
from werkzeug.serving import make_server

from carotid_marl.errors import RefusedError, UnreadableError, UsageError
from carotid_marl.settings import Settings
from carotid_marl.study.edits import Change
from carotid_marl.study.folder import Results
from carotid_marl.study.label_export import export_labels
from carotid_marl.study.review.desk import Desk
from carotid_marl.study.review.wording import in_page_words

HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",  # Frames can show a burned-in name.
}


class ChangeRequest(Settings):
    revision: str
    change: Literal["undo", "redo"] | Change


def _message(error: Exception, blind: bool) -> str:
    if blind and not isinstance(error, UsageError):
        return "a file cannot be read or written"  # The true cause may name it.
    return in_page_words(str(error))


def create_app(desk: Desk, token: str) -> Flask:
    """The secret is in the path, not in a cookie, which other users' servers on this host would also be sent."""
    app = Flask(__name__, static_url_path=f"/{token}/static")
    app.config.update(TRUSTED_HOSTS=["127.0.0.1", "localhost"], MAX_CONTENT_LENGTH=2**20)
    scan = f"/{token}/scans/<key>"

    @app.before_request
    def only_this_page() -> None:
        if request.origin not in (None, request.host_url.rstrip("/")):
            abort(403)
        if (key := (request.view_args or {}).get("key")) and key not in desk.origins:
            abort(404)

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    for kind in (UsageError, UnreadableError, RefusedError, OSError):
        app.register_error_handler(kind, lambda error: ({"error": _message(error, desk.blind)}, 409))

    @app.get(f"/{token}/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get(f"/{token}/scans")
    def scans() -> Any:
        return desk.scans()

    @app.get(scan)
    def state(key: str) -> Any:
        return desk.state(key)

    @app.post(scan)
    def change(key: str) -> Any:
        if not isinstance(request.json, dict):
            abort(400)
        try:
            asked = ChangeRequest.checked(request.json)
        except UsageError:
            raise UsageError("a length must be above 0, and points must lie on the picture") from None
        desk.change(key, asked.revision, asked.change)
        return desk.state(key)

    @app.post(f"{scan}/share-calibration")
    def share_calibration(key: str) -> Any:
        return desk.share_calibration(key)

    @app.get(f"{scan}/<int:index>")
    def frame(key: str, index: int) -> Any:
        return desk.frame(key, index) if index < desk.frame_count(key) else abort(404)

    @app.get(f"{scan}/<int:index>.png")
    def picture(key: str, index: int) -> Response:
        return Response(desk.png(key, index), mimetype="image/png")

    @app.post(f"/{token}/export")
    def export() -> Any:
        if desk.blind:
            raise UsageError("a blind reading is not exported")
        path, frames = export_labels(desk.results)
        return {"path": str(path), "frames": frames}

    return app


def serve(results: Results, port: int, model: Path | None, reader: str, open_browser: bool) -> None:
    if not 0 <= port < 2**16:
        raise UsageError("--port runs from 0 to 65535")
    logging.getLogger("werkzeug").setLevel(logging.ERROR)  # Its request log would show the secret.
    with closing(Desk(results, model, reader)) as desk, tempfile.TemporaryDirectory() as private:
        token = secrets.token_urlsafe(24)
        server = make_server("127.0.0.1", port, create_app(desk, token), threaded=True)
        address = f"http://127.0.0.1:{server.server_port}/{token}/"
        print(f"Review at {address}\nEdits are saved as you make them. Stop with Ctrl+C.", flush=True)
        if open_browser:  # By way of a private file, since other users can read a browser's command line.
            redirect = Path(private, "review.html")
            redirect.write_text(f'<meta http-equiv="refresh" content="0;url={address}">', "utf-8")
            webbrowser.open(redirect.as_uri())
        server.serve_forever()
