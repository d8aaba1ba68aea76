"""Users' labelled data: reading, checking, splitting, cutting and evaluating."""

import base64
import json
import shutil

import numpy as np
import pytest

from carotid_marl import measure
from carotid_marl.data.check import checked_frames
from carotid_marl.data.labels import read_labels
from carotid_marl.data.source import DataSettings, ExampleSource
from carotid_marl.data.splits import split_patients
from carotid_marl.errors import UsageError
from carotid_marl.evaluation.cubs_metric import polyline_distance
from carotid_marl.evaluation.figures import agreement
from carotid_marl.evaluation.scoring import place_all, scores
from carotid_marl.policies.model import Model
from carotid_marl.training.experiment import trial_config
from tests.helpers import cli, read_csv, save_png, still_of

X = np.arange(100, 401, 20)


def write_cubs(root, technical):
    """The reference, a method that reads 2 px thick and lacks an image, and no near wall."""
    images, profiles = ("images", "LIMA-Profiles") if technical else ("IMAGES", "SEGMENTATIONS")
    names = ["tech_001", "tech_002", "tech_003"] if technical else ["clin_0001_L", "clin_0001_R", "clin_0002_L"]
    for folder in ("CF", f"{profiles}/Manual-A1", f"{profiles}/Computerized-X"):
        (root / folder).mkdir(parents=True)
    for seed, name in enumerate(names):
        still = still_of(seed)
        save_png(root / images / f"{name}.tiff", still.image)
        (root / "CF" / f"{name}_CF.txt").write_text("0.06")
        for method, extra in [("Manual-A1", 0), ("Computerized-X", 2)][: 1 + (seed > 0)]:
            for wall, rows in (("LI", still.walls[1, X]), ("MA", still.walls[2, X] + extra)):
                points = np.c_[X, rows] + 1
                np.savetxt(root / profiles / method / f"{name}-{wall}.txt", points.T if technical else points)
    return root


@pytest.mark.parametrize(("technical", "patients"), [(False, 2), (True, 3)])
def test_cubs_is_read_and_scored_beside_its_other_methods(tmp_path, technical, patients):
    root = write_cubs(tmp_path / "cubs", technical)
    assert len({frame.patient for frame in read_labels(root)}) == patients
    assert cli("evaluate", root, "--out", tmp_path / "out") == 0
    figures = json.loads((tmp_path / "out" / "evaluation.json").read_text())
    ours, other = figures["cubs_um"].values()
    assert (ours["n"], other["n"], figures["cald_mm"]) == (3, 2, None)
    assert ours["mae"] < 40
    assert other["bias"] == pytest.approx(120, abs=2)


@pytest.mark.parametrize("technical", [False, True])
def test_cubs_counts_from_one(tmp_path, still, technical):
    first = read_labels(write_cubs(tmp_path, technical))[0]
    assert first.walls[1] == pytest.approx(np.c_[X, still.walls[1, X]])


def test_a_missing_wall_has_no_target_and_its_agent_must_rehearse(tmp_path):
    data = {"labels": write_cubs(tmp_path / "cubs", True), "store": tmp_path / "store", "simulated_share": 0}
    example = ExampleSource(DataSettings(**data)).draw(np.random.default_rng(0))
    assert np.isnan(example.rows[0]).all()
    assert np.nanmedian(example.rows[1]) == pytest.approx(180, abs=30)
    with pytest.raises(UsageError, match="would forget"):
        trial_config("APRIL", {"env_config": {"data": data}})


def test_labelme_strips_keep_their_gap(tmp_path, still):
    save_png(tmp_path / "p1" / "a.png", still.image)
    strips = [("LI", [[60.5, 200.5], [10.5, 200.5]]), ("li", [[100.5, 210.5], [150.5, 210.5]])]
    shapes = [{"label": label, "points": points, "shape_type": "linestrip"} for label, points in strips]
    (tmp_path / "p1" / "a.json").write_text(json.dumps({"imagePath": "..\\p1\\a.png", "shapes": shapes}))
    (frame,) = read_labels(tmp_path)
    assert (frame.patient, frame.source) == ("p1", tmp_path / "p1" / "a.png")
    assert np.interp([10, 80, 150], *frame.walls[1].T) == pytest.approx([200, np.nan, 210], nan_ok=True)


def write_labelme(folder, still, embedded):
    picture = save_png(folder / "a.png", still.image)
    shapes = [
        {"label": label, "points": (np.c_[X, rows[X]] + 0.5).tolist(), "shape_type": "linestrip"}
        for label, rows in zip(("nw", "li", "ma"), still.walls, strict=True)
    ]
    content = {
        "imagePath": "a.png",
        "imageHeight": len(still.image),
        "imageWidth": len(still.image.T),
        "shapes": shapes,
    }
    content["imageData"] = base64.b64encode(picture.read_bytes()).decode() if embedded else None
    (folder / "a.json").write_text(json.dumps(content))
    return picture


@pytest.mark.parametrize("change", ["none", "deleted", "enlarged"])
def test_labelme_falls_back_on_its_embedded_picture(tmp_path, still, change):
    picture = write_labelme(tmp_path / "set", still, embedded=True)
    if change == "deleted":
        picture.unlink()
    elif change == "enlarged":
        save_png(picture, still.image.repeat(2, 0).repeat(2, 1))
    ((label, image),) = checked_frames(read_labels(tmp_path / "set"))
    assert np.array_equal(image, still.image)
    assert (label.source == picture) == (change == "none")
    assert cli("evaluate", tmp_path / "set", "--out", tmp_path / "out") == 0
    assert float(read_csv(tmp_path / "out" / "errors.csv")[0]["li_error_px"]) < 1


def test_labelme_notices_a_picture_that_was_resized_since(tmp_path, still, capsys):
    picture = write_labelme(tmp_path, still, embedded=False)
    assert cli("check-data", tmp_path) == 0
    save_png(picture, still.image.repeat(2, 0).repeat(2, 1))
    assert cli("check-data", tmp_path) == 2
    assert "a.json: it was drawn on a 500×" in capsys.readouterr().err


def test_a_frame_that_cannot_be_decoded_is_not_trained_on(tmp_path, still):
    for number in range(3):
        save_png(tmp_path / "loop" / f"{number}.png", still.image)
    (tmp_path / "loop" / "1.png").write_bytes(b"")
    (tmp_path / "labels.csv").write_text("patient,source,frame,boundary,x,y\np,loop,1,li,1,9\np,loop,1,li,50,9\n")
    with pytest.raises(UsageError, match="row 2: frame 1 of loop cannot be decoded"):
        list(checked_frames(read_labels(tmp_path)))


def test_a_contours_table_is_a_label_table(results):
    frames = read_labels(results / "contours.csv")
    assert (len(frames), len({frame.patient for frame in frames})) == (75, 2)


def test_a_spreadsheets_copy_reads_like_the_clean_table(dataset, tmp_path):
    folder = shutil.copytree(dataset, tmp_path / "copy")
    header, body = (folder / "labels.csv").read_text().split("\n", 1)
    body = body.replace(",", ";").replace(".", ",").replace(",dcm", ".dcm").replace(";li;", ";LI;")
    (folder / "labels.csv").write_text(f"\ufeffTracings\n\n{header.upper().replace(',', ';')}\n;;;;;;\n{body}")
    for clean, saved in zip(read_labels(dataset), read_labels(folder), strict=True):
        assert np.array_equal(np.concatenate(clean.walls), np.concatenate(saved.walls))


@pytest.mark.parametrize(
    ("rows", "messages"),
    [
        (
            ["p,a.png,0,lumen,1,2", "p,a.png,0,li,one,2", "p,a.png,-1,li,1,2", ",a.png,0,li,1,2", "p,a.png,0,ma,5,5"],
            ["row 2: boundary", "row 3: x must", "row 4: frame", "row 5: patient", "row 6: ma needs at least two"],
        ),
        (
            ["p,a.png,0,li,1,90", "p,a.png,0,li,50,90", "p,a.png,0,ma,1,80", "p,a.png,0,ma,50,80"],
            ["row 2: li lies below ma"],
        ),
        (
            [
                "p,a.png,0,li,1,9",
                "p,a.png,0,li,900,9",
                "p,a.png,3,li,1,9",
                "p,a.png,3,li,9,9",
                "p,b.png,0,li,1,9",
                "p,b.png,0,li,9,9",
            ],
            ["row 2: points lie outside", "row 4: a.png has no frame 3", "row 6: "],
        ),
    ],
)
def test_the_data_check_names_each_problems_row(tmp_path, still, capsys, rows, messages):
    save_png(tmp_path / "a.png", still.image)
    (tmp_path / "labels.csv").write_text("\n".join(["patient,source,frame,boundary,x,y", *rows]))
    assert cli("check-data", tmp_path) == 2
    printed = capsys.readouterr().err
    assert [message for message in messages if f"labels.csv, {message}" not in printed] == []


def test_splits_are_by_patient_whatever_the_order():
    names = [f"p{index}" for index in range(40)]
    split = split_patients(names * 2, 0.2, 0.1)
    assert split == split_patients(names[::-1], 0.2, 0.1)
    assert [list(split.values()).count(part) for part in ("train", "validation", "test")] == [28, 8, 4]


def test_prepared_crops_carry_their_labels_and_the_split_is_saved(dataset, tmp_path):
    source = ExampleSource(DataSettings(labels=dataset, store=tmp_path, simulated_share=0, test_share=0.25))
    model, rng = Model.load(), np.random.default_rng(0)
    for crops in (
        source.validation(8),
        type(source.validation(1))(*map(np.stack, zip(*(source.draw(rng) for _ in range(16)), strict=True))),
    ):
        assert scores(place_all(model.agents, model.description.rules, crops.image).rows, crops)["wall_mae_px"] < 1.3
    split = source.store.folder / "split.csv"
    assert cli("evaluate", dataset, "--split", split, "--out", tmp_path / "out") == 0
    tested = {row["patient"] for row in read_csv(tmp_path / "out" / "errors.csv")}
    assert tested == {row["patient"] for row in read_csv(split) if row["split"] == "test"}


def test_evaluate_reports_errors_and_counts_refusals(dataset, tmp_path, still):
    folder = shutil.copytree(dataset, tmp_path / "copy")
    save_png(folder / "black.png", still.image * 0)
    with (folder / "labels.csv").open("a") as table:
        table.write("x,black.png,0,li,10,100,\nx,black.png,0,li,200,100,\n")
    assert cli("evaluate", folder, "--out", tmp_path / "out") == 0
    figures = json.loads((tmp_path / "out" / "evaluation.json").read_text())
    assert figures["status"] == {"ok": 24, "refused": 1}
    assert figures["cimt_mm"]["mae"] < 0.04
    assert (tmp_path / "out" / "bland-altman.png").stat().st_size > 10_000


def test_agreement_and_the_cubs_metric_against_values_worked_out_on_paper():
    expected = {"n": 3, "mae": 5 / 3, "sd": (4 / 3) ** 0.5, "bias": 1, "low": -2.92, "high": 4.92}
    assert agreement(np.array([-1, 1, 3, np.nan])) == pytest.approx(expected)
    x = np.linspace(0, 4000, 401)
    assert polyline_distance(np.c_[x, 0.75 * x], np.c_[x, 0.75 * x + 10]) == pytest.approx(8, abs=0.01)


def test_calibration_fits_the_intervals_to_the_labels(dataset, tmp_path, still, reference):
    assert cli("calibrate", dataset, "--out", tmp_path / "model") == 0
    assert cli("evaluate", dataset, "--model", tmp_path / "model", "--out", tmp_path / "out") == 0
    assert json.loads((tmp_path / "out" / "evaluation.json").read_text())["cimt_coverage"] >= 0.95
    result = measure(still.image, mm_per_px=0.06, model=tmp_path / "model")
    assert result.cimt_mm == reference.cimt_mm
    assert result.cimt_high_mm < reference.cimt_high_mm
    assert "24 labelled frames" in Model.load(tmp_path / "model").description.intervals.sentence
