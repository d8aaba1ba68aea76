"""Draws the pictures in `docs/`, from the demo's simulated loop. Needs Chromium on PATH."""

import logging
import shutil
import tempfile
import threading
from contextlib import chdir, closing
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from playwright.sync_api import sync_playwright
from werkzeug.serving import make_server

from benchmarks.common import ROOT
from carotid_marl import measure, parallel_env
from carotid_marl.cli.main import main as command
from carotid_marl.data.crop import KEYPOINT_COLUMNS, Crop
from carotid_marl.data.drawing import draw_walls, write_gif
from carotid_marl.data.simulator.dataset import demo_loop
from carotid_marl.data.simulator.scene import Window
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


def labelled_walls() -> None:
    scene = demo_loop().scene
    vessel = replace(scene.vessel, bulb_x=6.0, tilt=0.02)
    still = replace(scene, vessel=vessel, window=Window(-15, 7, 30, 14)).still(np.random.default_rng(0))
    result, figure = measure(still.image, mm_per_px=still.mm_per_px), Figure((9, 4.2))
    axes, x, (nw, li, ma) = figure.add_axes((0, 0, 1, 1)), result.x, result.walls[0]
    axes.imshow(still.image, "gray", vmin=0, vmax=255)
    axes.set_axis_off()
    box, outer = {"facecolor": "black", "alpha": 0.65, "linewidth": 0}, still.near_adventitia[x.astype(int)]
    lines = {"Near adventitia": (outer, "#8fd694", -3), "NW": (nw, "#56b4e9", 3), "LI": (li, "#f0e442", -4)}
    for name, (wall, colour, shift) in (lines | {"MA": (ma, "#ff8c42", 4)}).items():
        axes.plot(x, wall, color=colour)
        axes.text(x[0] - 4, wall[0] + shift, name, color=colour, ha="right", va="center", bbox=box)
    for name, point, top, bottom in (("CALD", 3, nw, li), ("IAD", 10, outer, ma), ("CIMT", 18, li, ma)):
        arrow = {"arrowstyle": "|-|", "color": "white", "shrinkA": 0, "shrinkB": 0, "mutation_scale": 4}
        axes.annotate("", (x[point], top[point]), (x[point], bottom[point]), arrowprops=arrow)
        axes.text(x[point] + 3, li[point] - (8 if name == "CIMT" else 45), name, color="white", bbox=box)
    axes.axvline(result.bulb_x, color="white", linestyle=":")
    axes.text(result.bulb_x + 4, (nw[-1] + li[-1]) / 2, "The bulb starts", color="white", bbox=box)
    axes.text(x.mean(), ma.max() + 22, "The stretch", color="white", ha="center", bbox=box)
    figure.savefig(DOCS / "walls.jpg", dpi=100)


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
    labelled_walls()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        screenshots(Path("demo"))
