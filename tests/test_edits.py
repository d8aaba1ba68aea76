"""A reader's work is never lost, and never laid on other walls than theirs."""

import copy
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from carotid_marl.analysis.geometry import gap
from carotid_marl.data.labels import read_labels
from carotid_marl.study.folder import Results
from carotid_marl.study.publish import holding
from carotid_marl.study.review.desk import Desk
from carotid_marl.study.review.server import ChangeRequest
from tests.helpers import MM_PER_PX, by_name, cli, dicom, read_csv, save_dicom, save_png, still_of, without_intima

OUT = Path("out")
WALLS = ("nw", "li", "ma")


class Reader:
    """The page's requests, without the page."""

    def __init__(self, name, folder=OUT):
        self.desk, self.name = Desk(Results(folder), None, "A. Reader"), name
        (self.key,) = (key for key, origin in self.desk.origins.items() if Path(origin.source).name == name)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.desk.close()

    def do(self, change, **fields):
        revision = self.desk.state(self.key)["revision"]
        asked = {"revision": revision, "change": change if change in ("undo", "redo") else {"kind": change, **fields}}
        self.desk.change(self.key, revision, ChangeRequest.checked(asked).change)

    def walls(self, frame=0):
        return [np.reshape(wall, (-1, 2)) for wall in self.desk.frame(self.key, frame)["walls"]]

    def drag(self, wall, by, points=slice(None), frame=0):
        line = self.walls(frame)[WALLS.index(wall)]
        line[points, 1] += by
        self.do("wall", frame=frame, wall=wall, points=line.tolist(), traced=False)

    def trace(self, x=(100, 300), frame=0, **rows):
        for wall, y in rows.items():
            self.do("wall", frame=frame, wall=wall, points=[[column, y] for column in x], traced=True)

    @property
    def row(self):
        assert self.desk.publisher.catch_up(20)
        return by_name(self.desk.results.folder)[self.name]

    def number(self, column):
        return float(self.row[column] or "nan")


@pytest.fixture(autouse=True)
def _in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def measured(*options, **images):
    for name, image in images.items():
        save_png(Path("scans", f"{name}.png"), image)
    cli("measure", "scans", "--out", OUT, *options)


def exported(folder=OUT):
    assert cli("review", folder, "--export") == 0
    rows = read_csv(folder / "review-labels.csv")
    assert not rows or cli("check-data", folder / "review-labels.csv") == 0
    return [row for row in rows if row["used"] == "true"]


@pytest.mark.parametrize("options", [[], ["--overwrite"], ["--overwrite", "--pressure", "120/80"]])
@pytest.mark.parametrize("swap", [False, True])
def test_edits_follow_the_content_through_renames_and_swaps(still, options, swap):
    measured(a=still.image, b=still_of(1).image)
    with Reader("a.png") as a, Reader("b.png") as b:
        a.drag("ma", 3)
        b.do("verdict", verdict="rejected")
        cimt = a.row["cimt_px"]
    Path("scans").rename("moved")
    for old, new in (("a", "c"), ("b", "a"), ("c", "b")) if swap else ():
        Path(f"moved/{old}.png").rename(f"moved/{new}.png")
    cli("measure", "moved", "--out", OUT, *options)
    edited, rejected = list(by_name(OUT).values())[:: -1 if swap else 1]
    assert (edited["cimt_px"], edited["review"], edited["reader"]) == (cimt, "edited", "A. Reader")
    assert (rejected["status"], rejected["review"], rejected["look_at"]) == ("refused", "rejected", "")
    assert [str(path.relative_to(OUT)) for path in OUT.glob("overlays/*")] == [edited["overlay"]]


def test_two_names_swapped_in_place_swap_their_results(still):
    measured(a=still.image, b=still_of(cimt=1.0).image)
    before = [row["cimt_px"] for row in by_name(OUT).values()]
    measured(b=still.image, a=still_of(cimt=1.0).image)
    assert [row["cimt_px"] for row in by_name(OUT).values()] == before[::-1]


def test_copies_share_their_edits_and_have_one_row_each(still):
    measured(a=still.image, b=still.image)
    with Reader("b.png") as reader:
        reader.drag("ma", 3)
    Path("scans").rename("moved")
    cli("measure", "moved", "--out", OUT)
    rows = read_csv(OUT / "summary.csv")
    assert [(row["source"], row["review"], row["copy_of"]) for row in rows] == [
        ("moved/a.png", "edited", ""),
        ("moved/b.png", "edited", "moved/a.png"),
    ]
    assert "copy" in rows[1]["look_at"]
    assert len({row["source"] for row in exported()}) == 1


def test_an_edit_says_who_changed_which_wall_when_and_on_what(still):
    measured(a=still.image)
    with Reader("a.png") as reader:
        reader.drag("nw", 2, slice(3, 6))
        (edit,) = reader.desk.results.history(reader.desk.origins[reader.key]).done
        assert (edit.reader, edit.time, edit.model) == (
            "A. Reader",
            reader.row["reviewed_at"],
            Results(OUT).run.model_fingerprint,
        )
        assert edit.measurement in reader.desk.state(reader.key)["revision"]
    assert [change.wall for change in edit.changes] == ["nw"]


def test_a_correction_counts_only_inside_the_stretch(still):
    measured("--columns", "30:230", a=still.image)
    with Reader("a.png") as reader:
        reader.drag("ma", 3, slice(0, 8))
        corrected = reader.number("cimt_px")
        reader.do("stretch", columns=[260, 470])
        elsewhere = reader.row
        assert "outside the stretch" in elsewhere["look_at"]
        reader.do("reset", frame=0)
        assert reader.row["cimt_px"] == elsewhere["cimt_px"]
        reader.do("undo")
        reader.do("stretch", columns=None)
        assert (
            reader.number("cimt_px") == corrected == pytest.approx(reader.number("model_cimt_px") + 3 * 8 / 25, abs=0.1)
        )


def test_calibrating_only_rescales_and_an_acceptance_needs_the_same_walls(still):
    measured(a=still.image)
    with Reader("a.png") as reader:
        reader.do("verdict", verdict="accepted")
        before = reader.row
        reader.do("calibration", mm_per_px=[0.04, 0.04])
        assert all(reader.row[name] == before[name] for name in ("stretch_x0", "stretch_x1", "cald_px", "cimt_px"))
        assert reader.number("cimt_mm") == pytest.approx(0.04 * float(before["cimt_px"]))
        assert reader.row["review"] == "edited accepted"
    assert {row["review"] for row in exported()} == {"accepted"}
    measured("--overwrite", "--columns", "30:230")
    row = by_name(OUT)["a.png"]
    assert (row["review"], exported()) == ("edited outdated", [])
    assert "changed since they were accepted" in row["look_at"]


def test_a_readers_walls_meet_the_same_refusals_and_a_ruler_ends_them(still):
    measured("--mm-per-px", 0.6, a=still.image)
    with Reader("a.png") as reader:
        refusal = reader.row["reason"]
        reader.trace(nw=100, li=200, ma=212)
        assert (reader.row["status"], reader.row["reason"], reader.row["cald_mm"]) == ("refused", refusal, "")
        assert "calibration" in refusal
        assert exported() == []
        reader.do("calibration", mm_per_px=[0.06, 0.06])
        assert [reader.number("cald_mm"), reader.number("cimt_mm")] == pytest.approx([6, 0.72])


@pytest.mark.parametrize("ruler", [None, 0.07])
def test_walls_traced_on_a_refused_screen_of_two_panels_get_millimetres(still, ruler):
    header = dicom([np.zeros((400, 800), np.uint8)])
    (left,) = header.SequenceOfUltrasoundRegions
    header.SequenceOfUltrasoundRegions.append(right := copy.deepcopy(left))
    left.RegionLocationMaxX1, right.RegionLocationMinX0 = 399, 400
    right.PhysicalDeltaX = right.PhysicalDeltaY = 0.005
    save_dicom(Path("scans/a.dcm"), header)
    measured()
    with Reader("a.dcm") as reader:
        reader.trace((500, 700), ma=212, li=200, nw=100)
        if ruler:
            reader.do("calibration", mm_per_px=[ruler, ruler])
        assert reader.number("cald_mm") == pytest.approx(100 * (ruler or 0.05))


@pytest.mark.parametrize("accept", [False, True])
def test_only_what_was_drawn_or_accepted_is_exported(still, accept):
    measured(a=without_intima(still))
    with Reader("a.png") as reader:
        reader.drag("nw", 2, slice(4, 7))
        x = reader.walls()[0][:, 0]
        if accept:
            reader.do("verdict", verdict="accepted", frame=0)
        assert reader.row["status"] == "partial"
    rows = exported()
    assert {row["boundary"] for row in rows} == {"nw"}
    assert all((row["review"] == "edited") == (x[3] < float(row["x"]) < x[7]) for row in rows)
    assert {row["review"] for row in rows} == {"edited", "accepted" if accept else "edited"}


def test_separate_corrections_are_exported_with_their_gap(still):
    measured(a=still.image)
    with Reader("a.png") as reader:
        reader.drag("li", 1, [2, 20])
        x = reader.walls()[1][:, 0]
    exported()
    (label,) = read_labels(OUT / "review-labels.csv")
    assert np.isfinite(np.interp(x[[2, 10, 20]], *label.walls[1].T)).tolist() == [True, False, True]


def test_crossed_walls_give_no_value_and_no_label(still):
    measured(a=still.image * 0)
    with Reader("a.png") as reader:
        reader.trace((100, 100.2, 300), nw=100, li=220, ma=212)
        assert (reader.row["status"], reader.row["cimt_px"], "cross" in reader.row["reason"]) == ("partial", "", True)
    assert {row["boundary"] for row in exported()} == {"nw"}


def test_a_corrected_point_counts_where_the_model_saw_no_intima(still):
    measured("--mm-per-px", MM_PER_PX, "--columns", "60:440", a=without_intima(still, slice(220, 290)))
    with Reader("a.png") as reader:
        faint = np.flatnonzero(~np.array(reader.desk.frame(reader.key, 0)["used"][2]))
        before = reader.number("cimt_px")
        reader.drag("ma", 8, faint)
        assert len(faint) >= 3
        assert reader.number("cimt_px") > before + 0.4
        assert reader.row["plaque"] != "true"


def test_an_edited_frame_leaves_a_loops_values_consistent(results):
    with Reader("loop.dcm", results) as reader:
        for foot in reader.row["end_diastolic_frames"].split():
            reader.drag("ma", 7, frame=int(foot))
        low, cimt, high, greatest = map(reader.number, ("cimt_low_mm", "cimt_mm", "cimt_high_mm", "max_thickness_mm"))
        assert cimt == pytest.approx(reader.number("model_cimt_mm") + 7 * MM_PER_PX, abs=0.01)
        assert (low + high) / 2 == pytest.approx(cimt, abs=1e-4)
        assert greatest > cimt


def test_marks_and_pictures_tell_the_truth(results):
    with Reader("loop.dcm", results) as reader:
        overlay = results / reader.row["overlay"]
        model = overlay.read_bytes()
        reader.do("verdict", verdict="accepted", frame=3)
        assert (reader.row["review"], overlay.read_bytes()) == ("checked", model)
        reader.drag("ma", 4, frame=3)
        assert reader.row["review"] == "edited outdated"
        assert overlay.read_bytes() != model
        reader.do("undo")
        reader.do("undo")
        assert (reader.row["review"], overlay.read_bytes()) == ("", model)


@pytest.mark.parametrize("review_goes_on", [False, True])
def test_the_tables_catch_up_with_an_edit_made_while_the_folder_is_held(results, review_goes_on):
    reader = Reader("loop.dcm", results)
    with Results(results).locked() if review_goes_on else holding(Results(results)):
        reader.do("verdict", verdict="rejected")
        assert by_name(results)["loop.dcm"]["status"] == "ok"
        if not review_goes_on:
            reader.desk.close()
    assert (reader.row if review_goes_on else by_name(results)["loop.dcm"])["review"] == "rejected"
    reader.desk.close()


def test_an_edit_of_walls_that_were_measured_again_meanwhile_is_not_saved(still):
    measured(a=still.image)
    with Reader("a.png") as reader:
        revision = reader.desk.state(reader.key)["revision"]
        measured("--overwrite", "--columns", "30:230")
        with pytest.raises(ValueError, match="measured again"):
            reader.desk.change(reader.key, revision, "undo")


def test_dropped_scans_take_their_pictures_edits_and_labels_with_them(still):
    measured(a=still.image, b=still_of(1).image, c=still_of(2).image)
    for name in "abc":
        with Reader(f"{name}.png") as reader:
            reader.drag("ma", 2)
    exported()
    Path("scans/a.png").unlink()
    assert cli("drop", OUT, "typo.png") == 2
    assert cli("drop", OUT, "scans/b.png", "--missing") == 0
    assert list(by_name(OUT)) == ["c.png"]
    assert [len(list(OUT.glob(pattern))) for pattern in ("overlays/*", "edits/*", "records/*/")] == [1, 1, 1]
    assert not any(re.search(rb"\b[ab]\.png", path.read_bytes()) for path in OUT.glob("*.*"))


def test_the_error_row_of_a_mended_folder_goes_away(still):
    for number in (0, 2):
        save_png(Path(f"scans/loop/{number}.png"), still.image)
    measured("--loop")
    assert by_name(OUT)["loop"]["status"] == "error"
    Path("scans/loop/deeper").mkdir()
    for old, new in ((0, 0), (2, 1)):
        shutil.move(f"scans/loop/{old}.png", f"scans/loop/deeper/{new}.png")
    measured("--loop")
    assert {name: row["status"] for name, row in by_name(OUT).items()} == {"deeper": "ok"}


def on_screen_values(reader):
    """CALD and CIMT, worked out afresh from the points that the page shows."""
    frame = reader.desk.frame(reader.key, 0)
    (x, nw), (_, li), (_, ma) = map(np.transpose, frame["walls"])
    return [gap(x, nw, li)[frame["used"][0]].mean(), gap(x, li, ma)[frame["used"][2]].mean()]


@pytest.mark.parametrize("seed", range(4))
def test_any_sequence_keeps_every_edit_and_the_summary_matches_the_screen(still, seed):
    rng, folder, pressure = np.random.default_rng(seed), Path("scans"), []
    measured(a=still.image)
    states, position = [None], 0  # What the screen showed after each edit that can be undone or redone.
    for step in range(20):
        action = rng.choice(["drag", "drag", "undo", "redo", "accept", "calibrate", "stretch", "rename", "measure"])
        if action in ("rename", "measure"):
            folder = folder.rename(f"scans-{step}") if action == "rename" else folder
            pressure = pressure if action == "rename" else ["--pressure", f"{120 + step}/80"]
            assert cli("measure", folder, "--out", OUT, *pressure, *["--overwrite"] * (action == "measure")) == 0
        with Reader("a.png") as reader:

            def screen():
                return np.concatenate(reader.walls()).tolist(), reader.row["review"], reader.row["cimt_mm"]

            states[position] = states[position] or screen()
            first = int(rng.integers(20, 250))
            if action == "drag":
                reader.drag(rng.choice(WALLS), rng.choice([-0.6, 0.6]), slice(first % 20, first % 20 + 4))
            elif action == "accept":
                reader.do("verdict", verdict="accepted")
                assert reader.row["review"].endswith("accepted")
            elif action == "calibrate":
                reader.do("calibration", mm_per_px=[rng.uniform(0.04, 0.08)] * 2)
                assert screen()[0] == states[position][0]
            elif action == "stretch":
                reader.do("stretch", columns=[first, first + 220])
            elif action in ("undo", "redo"):
                reader.do(action)
                position = np.clip(position + (1 if action == "redo" else -1), 0, len(states) - 1)
            if action in ("drag", "accept", "calibrate", "stretch"):
                states, position = [*states[: position + 1], screen()], position + 1
            assert screen() == states[position]
            assert [reader.number("cald_px"), reader.number("cimt_px")] == pytest.approx(
                on_screen_values(reader), abs=0.01
            )
            assert len(by_name(OUT)) == 1
    exported()
