"""The review page, in real Chromium."""

import json
import re
import shutil
from contextlib import closing

import numpy as np
import pytest
from playwright.sync_api import expect

from carotid_marl.analysis.causes import CAUSES
from carotid_marl.data.labels import read_labels
from carotid_marl.study.folder import Results
from carotid_marl.study.review.desk import Desk
from carotid_marl.study.review.server import create_app
from carotid_marl.study.review.wording import in_page_words
from tests.helpers import MM_PER_PX, by_name, cli, read_csv, save_png, still_of, with_ruler
from tests.reviewer import reviewing

STILL = "<b>still.png"


@pytest.fixture
def app(results):
    with closing(Desk(Results(results), None, "A. Reader")) as desk:
        yield create_app(desk, "secret"), desk


@pytest.fixture
def review(results, page):
    with reviewing(page, Results(results)) as reviewer:
        yield reviewer


def test_drag_reload_undo_rerun_and_export(review, results, study):
    model_tables = [(results / name).read_bytes() for name in ("frames.csv", "contours.csv")]
    points = [
        row for row in read_csv(results / "contours.csv") if row["source"].endswith(STILL) and row["boundary"] == "ma"
    ]
    x, y = float(points[12]["x"]), float(points[12]["y"])
    review.open(STILL)
    review.drag((x, y), (x, y + 3), "Shift")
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


def test_a_loop_opens_on_end_diastole_plays_and_says_when_an_edit_cannot_count(review):
    page, before = review.page, review.row("loop.dcm")
    review.open("loop.dcm")
    assert page.locator("#frame").input_value() in before["end_diastolic_frames"].split()
    assert page.locator("#feet").get_attribute("d").count("M") == 2
    expect(page.locator("#timeline")).to_contain_text(re.compile(r"mm.*mm.*2\.5 s", re.S))
    expect(page.locator("#counts")).to_be_hidden()
    page.locator("#frame").fill("55")
    review.settle()
    x, y = review.walls()[2][12]
    review.drag((x, y), (x, y + 3))
    expect(page.locator("#counts")).to_be_visible()
    expect(page.locator("#message")).to_contain_text("does not enter")
    assert review.row("loop.dcm")["cimt_mm"] == before["cimt_mm"]
    page.keyboard.press("Space")
    expect(page.locator("#frame-title")).not_to_have_text("Frame 55")
    review.press("Space")
    page.locator("#brightness").fill("2")
    assert page.locator("#picture").evaluate("image => getComputedStyle(image).filter").startswith("brightness(2)")


def test_a_point_is_deleted_and_plaque_is_overruled(review, results):
    review.open(STILL)
    x, y = review.walls()[2][12]
    review.drag((x, y), (x, y + 4), "Alt")
    spoiled = review.row(STILL)
    review.page.mouse.click(*review.on_screen(x, y + 4), button="right")
    review.page.wait_for_timeout(50)
    row = review.row(STILL)
    assert x not in [point[0] for point in review.walls()[2]]
    assert float(row["cimt_max_px"]) < 1.2 * float(row["model_cimt_px"]) < float(spoiled["cimt_max_px"])
    review.page.locator("#plaque").select_option("true")
    assert review.row(STILL)["plaque"] == "true"
    review.press("z")
    assert review.row(STILL)["plaque"] == row["plaque"]


def test_a_drag_that_cannot_be_saved_never_looks_saved(review):
    review.open(STILL)
    x, y = review.walls()[2][12]
    line, held = review.page.locator("#walls path.ma").first, []
    before = line.get_attribute("d")
    review.page.route("**/scans/*", lambda route: held.append(route) if route.request.post_data else route.fallback())
    review.drag((x, y), (x, y + 4), settle=False)
    expect(line).to_have_class(re.compile("unsaved"))
    held[0].abort()
    expect(review.page.locator("#message")).to_contain_text("Not saved")
    expect(line).to_have_attribute("d", before)


def test_the_picture_has_the_room_and_messages_name_the_pages_tools(review):
    page = review.page
    page.set_viewport_size({"width": 1366, "height": 768})
    for name in ("black.png", STILL):
        review.open(name)
        assert "--" not in page.locator("body").inner_text()
    assert "use Calibrate" in page.locator("#summary").inner_text()
    assert "LI, lumen-intima" in page.locator("#key").inner_text()
    box = page.locator("#view").bounding_box()
    assert box["width"] * box["height"] > 0.5 * 1366 * 768
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.locator("#view").bounding_box()["width"] == 390


def test_no_cause_reaches_the_page_with_an_option_in_it():
    assert [text for text in map(in_page_words, CAUSES.values()) if "--" in text or "`" in text] == []


def test_the_bulb_is_set_with_a_click_and_the_earlier_visit_stands_alongside(cohort, tmp_path, page):
    with reviewing(page, Results(shutil.copytree(cohort, tmp_path / "out"))) as review:
        review.open("2.png")
        review.press("v")
        expect(page.locator("#earlier")).to_contain_text(re.compile(r"Visit 1 · CIMT 0\.\d+ mm"))
        review.press("0", "b")
        page.mouse.click(*review.on_screen(300, 200))
        page.wait_for_timeout(50)
        row = review.row("2.png")
        bulb, first, last = (float(row[name]) * MM_PER_PX for name in ("bulb_x", "stretch_x0", "stretch_x1"))
        found = [bulb, float(row["bulb_gap_mm"]), bulb - last, last - first]
        assert found == pytest.approx([300 * MM_PER_PX, 5, 5, 10], rel=0.03)
        review.open("3.png")
        expect(page.locator("#earlier")).to_be_hidden()


def test_one_calibration_serves_all_scans_with_the_same_ruler(tmp_path, page):
    for name, pitch in (("a", 80), ("b", 80), ("c", 70)):
        save_png(tmp_path / "scans" / f"{name}.png", with_ruler(np.pad(still_of(ord(name)).image, 30), pitch, 540))
    cli("measure", tmp_path / "scans", "--out", tmp_path / "out")
    with reviewing(page, Results(tmp_path / "out")) as review:
        review.open("a.png")
        review.press("0", "c")
        review.drag((540, 86), (540, 246))
        page.locator("#ruler-shared").check()
        page.get_by_role("button", name="Calibrate", exact=True).click()
        expect(page.locator("#message")).to_contain_text("1 more scan", timeout=30_000)
        a, b, c = (review.row(f"{name}.png")["mm_per_px"] for name in "abc")
    assert (float(a), b, c) == (pytest.approx(0.0625, rel=0.01), a, "")


def test_a_blind_reading_hides_names_values_and_edits_and_is_compared_afterwards(cohort, tmp_path, page):
    out, answers = shutil.copytree(cohort, tmp_path / "out"), []
    with reviewing(page, Results(out)) as review:
        for name in ("0.png", "3.png", "4.png"):
            review.open(name)
            review.press("Shift+A")
    summary = (out / "summary.csv").read_bytes()
    page.on(
        "response", lambda response: answers.append(response) if "json" in response.headers["content-type"] else None
    )
    with reviewing(page, Results(out, "second")) as review:
        assert "accepted" not in page.locator("#scans").inner_text()
        for number in range(1, 6):
            review.open(f"Scan {number}")
            x, y = review.walls()[2][12]
            review.drag((x, y), (x, y + 1), "Shift")
        told = "".join(answer.text() for answer in answers)
    assert [word for word in ("Placeholder", "P1", ".png", "cimt_", "cald_") if word in told] == []
    assert (out / "summary.csv").read_bytes() == summary
    assert cli("repeatability", out) == 0
    row = next(row for row in read_csv(out / "repeatability.csv") if row["second"] == "blind second")
    assert (row["subjects"], float(row["bias"])) == ("3", pytest.approx(-MM_PER_PX, abs=0.02))
