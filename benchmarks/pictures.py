"""Draws the pictures in `docs/`, from the demo's simulated loop. Needs Chromium on PATH."""

import logging
import shutil
import tempfile
import threading
from contextlib import chdir, closing
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright
from werkzeug.serving import make_server

from benchmarks.common import ROOT
from carotid_marl import parallel_env
from carotid_marl.cli.main import main as command
from carotid_marl.data.crop import KEYPOINT_COLUMNS, Crop
from carotid_marl.data.drawing import draw_walls, write_gif
from carotid_marl.data.simulator.dataset import demo_loop
from carotid_marl.policies.model import Model
from carotid_marl.study.folder import Results
from carotid_marl.study.review.desk import Desk
from carotid_marl.study.review.server import create_app
from carotid_marl.training.rollout import model_actor

DOCS = ROOT / "docs"


def agents_at_work() -> None:
    still, env, act = demo_loop().scene.still(np.random.default_rng(0)), parallel_env(), model_actor(Model.load())
    image = Crop(120.0 + np.arange(256), np.full(256, still.walls[:2, 250].mean() + 14), 1.2).cut(still.image)
    env.reset(options={"image": image})
    states = [env.rows]
    while env.agents:
        env.step(act(env))
        states.append(env.rows)
    write_gif(
        DOCS / "agents.gif", [draw_walls(image, KEYPOINT_COLUMNS, rows, 1.5, dots=True)[50:340] for rows in states]
    )


def screenshots(folder: Path) -> None:
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    command(["demo"])
    with closing(Desk(Results(folder), None, "")) as desk, sync_playwright() as playwright:
        server = make_server("127.0.0.1", 0, create_app(desk, "picture"), threaded=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(
            viewport={"width": 1200, "height": 780}
        )
        page.goto(f"http://127.0.0.1:{server.server_port}/picture/")
        page.wait_for_selector("body[aria-busy=false]")
        page.screenshot(path=DOCS / "review.jpg", quality=85)
        page.goto((folder / "report.html").resolve().as_uri())
        page.screenshot(path=DOCS / "report.jpg", quality=85, full_page=True)


if __name__ == "__main__":
    agents_at_work()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        screenshots(Path("demo"))
