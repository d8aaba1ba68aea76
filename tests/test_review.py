"""The report and the review page, in real Chromium."""

import json
import threading
from contextlib import closing

import numpy as np
import pytest
from playwright.sync_api import expect
from werkzeug.serving import make_server

from carotid_marl.data.labels import read_labels
from carotid_marl.study.folder import Results
from carotid_marl.study.review.desk import Desk
from carotid_marl.study.review.server import create_app
from tests.helpers import by_name, cli, read_csv

STILL = "<b>still.png"


@pytest.fixture
def app(results):
    with closing(Desk(Results(results), None, "A. Reader")) as desk:
        yield create_app(desk, "secret"), desk


@pytest.fixture
def review(app, page):
    server = make_server("127.0.0.1", 0, app[0], threaded=True)
    threading.Thread(target=server.serve_forever).start()
    page.goto(f"http://127.0.0.1:{server.server_port}/secret/")
    yield Reviewer(page, app[1])
    server.shutdown()


class Reviewer:
    def __init__(self, page, desk):
        self.page, self.desk = page, desk

    def settle(self):
        expect(self.page.locator("body")).to_have_attribute("aria-busy", "false", timeout=30_000)

    def open(self, name):
        self.page.locator("#scans button", has_text=name).click()
        self.settle()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
        self.settle()

    def on_screen(self, x, y):
        code = "([x, y]) => { const p = new DOMPoint(x, y).matrixTransform(scene.getScreenCTM()); return [p.x, p.y]; }"
        return self.page.evaluate(code, [float(x), float(y)])

    def drag(self, start, end):
        self.page.mouse.move(*self.on_screen(*start))
        self.page.mouse.down()
        self.page.mouse.move(*self.on_screen(*end), steps=3)
        self.page.mouse.up()
        self.page.wait_for_timeout(50)
        self.settle()

    def walls(self):
        key, frame = self.page.url.split("#")[1].split("/")
        return self.desk.frame(key, int(frame))["walls"]

    def row(self, name):
        self.settle()
        assert self.desk.publisher.catch_up(20)
        return by_name(self.desk.results.folder)[name]


def test_drag_reload_undo_rerun_and_export(review, results, study):
    model_tables = [(results / name).read_bytes() for name in ("frames.csv", "contours.csv")]
    points = [
        row for row in read_csv(results / "contours.csv") if row["source"].endswith(STILL) and row["boundary"] == "ma"
    ]
    x, y = float(points[12]["x"]), float(points[12]["y"])
    review.open(STILL)
    review.page.keyboard.down("Shift")
    review.drag((x, y), (x, y + 3))
    review.page.keyboard.up("Shift")
    row = review.row(STILL)
    assert float(row["cimt_px"]) - float(row["model_cimt_px"]) == pytest.approx(3, abs=0.4)
    assert (row["review"], float(row["cald_px"])) == ("edited", pytest.approx(float(row["model_cald_px"]), abs=0.01))

    review.page.reload()
    expect(review.page.locator("#values-CIMT")).to_have_text(f"{float(row['cimt_px']):.1f} px")
    review.press("Control+z")
    assert review.row(STILL)["cimt_px"] == row["model_cimt_px"]
    review.press("Control+Shift+z", "e")
    expect(review.page.locator("#message")).to_contain_text("Exported 1 ")
    (label,) = read_labels(results / "review-labels.csv")
    assert np.interp(x, *label.walls[2].T) == pytest.approx(y + 3, abs=0.4)
    assert cli("check-data", results / "review-labels.csv") == 0

    assert review.row(STILL) == row
    cli("measure", study / "scans", "--out", results, "--overwrite")
    assert by_name(results)[STILL] == row
    assert [(results / name).read_bytes() for name in ("frames.csv", "contours.csv")] == model_tables


def test_the_ruler_and_a_new_stretch(review, reference):
    review.open(STILL)
    review.press("0", "c")
    review.drag((480, 50), (480, 300))
    review.page.locator("#ruler-mm").fill("15")
    review.page.keyboard.press("Enter")
    expect(review.page.locator("#summary-Scale")).to_contain_text("ruler", timeout=30_000)
    assert float(review.row(STILL)["cimt_mm"]) == pytest.approx(reference.cimt_mm, abs=0.02)
    review.press("s")
    review.drag((260, 200), (40, 200))
    row = review.row(STILL)
    assert [float(row[f"stretch_x{end}"]) for end in (0, 1)] == pytest.approx([40, 260], abs=1)


def test_scrubbing_and_verdicts(review, results):
    cli("rectify", results)
    foot = by_name(results)["loop.dcm"]["end_diastolic_frames"].split()[0]
    review.open("loop.dcm")
    review.page.locator("#frame").fill(str(int(foot) - 2))
    review.press("ArrowRight", "ArrowRight", "x")
    expect(review.page.locator("#frame-title")).to_have_text(f"Frame {foot}")
    assert foot not in review.row("loop.dcm")["end_diastolic_frames"].split()
    assert foot in [row["frame"] for row in read_csv(results / "rectified.csv") if row["rectified"] == "true"]
    review.press("Shift+X")
    row = review.row("loop.dcm")
    assert (row["status"], row["cimt_mm"], row["reason"], row["model_status"]) == (
        "refused",
        "",
        "rejected in review",
        "ok",
    )


def test_walls_can_be_placed_on_a_refused_scan(review):
    review.open("black.png")
    for key, y in (("1", 100), ("2", 200), ("3", 212)):
        review.press(key)
        for x in (100, 300):
            review.page.mouse.dblclick(*review.on_screen(x, y))
    review.press("Enter")
    row = review.row("black.png")
    assert (row["status"], row["model_status"]) == ("ok", "refused")
    assert [float(row["cald_px"]), float(row["cimt_px"])] == pytest.approx([100, 12], abs=0.7)


def test_a_wall_is_retraced_in_any_order_and_the_old_one_stays_until_then(review):
    review.open(STILL)
    before, (x, ma) = review.row(STILL), np.transpose(review.walls()[2])
    for key, below in (("2", 6), ("3", 20)):
        review.press(key)
        for point in (0, 12, -1):
            review.page.mouse.click(*review.on_screen(x[point], ma[point] + below))
        assert review.row(STILL) == before
        review.press("Escape")
        before = review.row(STILL)
        assert before["status"] == ("partial" if key == "2" else "ok")
    assert float(before["cimt_px"]) == pytest.approx(14, abs=0.7)


def test_a_drag_is_saved_whole_or_not_at_all(review):
    review.open(STILL)
    x, y = review.walls()[2][12]
    review.page.locator("#title").select_text()
    review.drag((x, y), (x, y + 4))
    assert review.walls()[2][12][1] == pytest.approx(y + 4, abs=0.4)
    before = review.walls()
    review.page.mouse.down()
    review.page.mouse.move(*review.on_screen(x, y + 9))
    review.page.evaluate("view.releasePointerCapture(1)")
    review.page.mouse.move(*review.on_screen(x, y + 10))
    review.page.mouse.up()
    review.settle()
    assert review.walls() == before


def test_a_key_lands_on_what_the_keys_before_it_opened(review):
    names = [entry["source"] for entry in review.desk.scans()]
    position = next(index for index, name in enumerate(names) if name.endswith("loop.dcm"))
    review.open("loop.dcm")
    review.page.locator("#frame").fill("60")
    away, back = ("ArrowUp", "ArrowDown") if position else ("ArrowDown", "ArrowUp")
    review.press(away)
    review.press(back, "x")
    review.row("loop.dcm")
    rejected = [row for row in read_csv(review.desk.results.folder / "reviewed.csv") if "rejected" in row["reason"]]
    assert [row["source"] for row in rejected] == [names[position]]
    expect(review.page.locator("#frame-title")).to_have_text(f"Frame {rejected[0]['frame']}")


def test_only_this_page_can_drive_the_server(app, results):
    client, key = app[0].test_client(), next(iter(Results(results).origins()))
    url, change = (
        f"/secret/scans/{key}",
        {"revision": app[1].state(key)["revision"], "change": {"kind": "verdict", "verdict": "rejected"}},
    )
    assert client.get(f"/scans/{key}").status_code == client.get("/").status_code == 404
    assert client.get(url, headers={"Host": "other.example"}).status_code == 400
    assert client.post(url, json=change, headers={"Origin": "http://other.example"}).status_code == 403
    assert client.post(url, data=json.dumps(change), content_type="text/plain").status_code == 415
    assert client.get("/secret/static/../server.py").status_code == client.get("/secret/scans/other").status_code == 404
    one_point = {"kind": "wall", "frame": 0, "wall": "li", "points": [[9, 9], [9, 10]], "traced": True}
    assert "two points" in client.post(url, json=change | {"change": one_point}).json["error"]
    assert not (results / "edits").exists()
    assert client.post(url, json=change).status_code == 200
    assert "another window" in client.post(url, json=change).json["error"]


def test_the_report(results, page):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((results / "report.html").as_uri())

    def order():
        return [text.rsplit("/")[-1] for text in page.locator("#cohort a").all_inner_texts()]

    assert order()[0] == "black.png"
    assert STILL in order()
    page.get_by_role("button", name="CIMT, mm").click()
    assert order()[0] == "loop.dcm"
    page.locator("#cohort a").first.click()
    section = page.locator("section:target")
    expect(section).to_contain_text(f"{float(by_name(results)['loop.dcm']['cimt_mm']):.3f} mm")
    expect(section.locator("img")).not_to_have_js_property("naturalWidth", 0)
    assert [section.locator(f"path.{name}").get_attribute("d").count("M") for name in ("foot", "untrusted")] == [2, 2]
    expect(page.locator("body")).to_contain_text(Results(results).run.model_fingerprint)
    assert all(url.startswith(("file:", "data:")) for url in requests)
    assert page.pdf().startswith(b"%PDF")
