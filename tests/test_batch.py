"""`carotid-marl measure` on folders."""

import errno
import os
import signal
import subprocess
import time
from pathlib import Path

import cv2
import numpy as np
import pytest
from pydicom import uid

from carotid_marl.study import workers
from carotid_marl.study.folder import Results
from tests.helpers import BIN, by_name, cli, dicom, numbers, read_csv, save_dicom, save_png, still_of


@pytest.fixture(autouse=True)
def _in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def scans(still):
    return [save_png(Path("scans", f"{index}.png"), still.image) for index in range(3)]


OUT = Path("out")


def test_an_export_folder(still, capsys):
    names = ["a/scan 1.png", "b/scan 1.png", '颈动脉 é,;"%.png', os.fsdecode(b"latin-\xe9.png")]
    for name in names:
        save_png(Path("study", name), still.image)
    save_dicom(Path("study/DICOM/IM1"), dicom([still.image]))
    report = dicom([still.image])
    report.SOPClassUID = uid.ComprehensiveSRStorage
    del report.Rows, report.PixelData
    save_dicom(Path("study/DICOM/SR1"), report)
    for name in ("notes.txt", "Thumbs.db", "._scan.png", "broken.png"):
        Path("study", name).write_text("text")

    for passed_over in (4, 26):  # The second time, the results lie inside the input.
        assert cli("measure", "study", "--out", "study/out") == 1
        printed = capsys.readouterr()
        assert f"Passed over {passed_over} files" in printed.out
        assert printed.err.splitlines() == [
            "study/broken.png: error: not a picture, video or DICOM file that can be decoded"
        ]
        rows = {row["source"]: row["status"] for row in read_csv(Path("study/out/summary.csv"))}
        assert sorted(rows.values()) == ["error"] + ["ok"] * 5
        assert {f"study/{name}" for name in names[:3]} < rows.keys()
    assert len(list(Path("study/out/overlays").iterdir())) == 5
    assert {row["source"] for row in read_csv(Path("study/out/contours.csv"))} == rows.keys() - {"study/broken.png"}


def test_the_tables_agree(results):
    summary, frames = by_name(results), read_csv(results / "frames.csv")
    loop = [row for row in frames if row["source"].endswith("loop.dcm")]
    assert numbers(loop, "time_s") == pytest.approx(np.arange(75) / 30, abs=1e-4)
    feet = list(map(int, summary["loop.dcm"]["end_diastolic_frames"].split()))
    assert numbers(loop, "waveform_mm")[feet].mean() == pytest.approx(float(summary["loop.dcm"]["cald_mm"]))
    assert (loop[45]["status"], loop[45]["cald_px"], summary["black.png"]["cald_px"]) == ("refused", "", "")
    points = [row for row in read_csv(results / "contours.csv") if row["source"].endswith("still.png")]
    li, ma = (numbers([row for row in points if row["boundary"] == wall], "y") for wall in ("li", "ma"))
    assert (ma - li).mean() == pytest.approx(float(summary["<b>still.png"]["cimt_px"]), rel=0.01)


def test_a_table_gives_each_file_its_own_values(scans):
    Path("t.csv").write_text(
        "\ufeffMy study;;;\nSource;MM per px;Subject;Side\n0.png;0,06;=P1;L\n\nscans\\1.png;0,07;P2;R\n"
    )
    assert cli("measure", "scans", "--table", "t.csv", "--mm-per-px", "0.05", "--out", OUT) == 0
    cells = [(row["mm_per_px"], row["subject"], row["side"]) for row in by_name(OUT).values()]
    assert cells == [("0.06", "'=P1", "L"), ("0.07", "P2", "R"), ("0.05", "", "")]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("source,mm_per_pix\n0.png,0.06", "the nearest is 'mm_per_px'"),
        ("source,mm_per_px\n9.png,0.06", "row 2: '9.png' is not among the scans"),
        ("source,mm_per_px\n0.png,0.06\n0.png,0.07", "row 3: an earlier row"),
        ("source,mm_per_px\n0.png,0,06", "row 2 has more cells"),
        ("source,systolic_mmhg,diastolic_mmhg\n0.png,80,120", "row 2"),
    ],
)
def test_a_faulty_table_stops_the_batch_with_its_row(scans, capsys, table, message):
    Path("t.csv").write_text(table)
    assert cli("measure", "scans", "--table", "t.csv", "--out", OUT) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    "options",
    [
        ["--mm-per-px", "0"],
        ["--mm-per-px", "0,06"],
        ["--fps", "nan"],
        ["--columns", "9:3"],
        ["--device", "warp"],
        ["--model", "."],
    ],
)
def test_wrong_usage_exits_2(scans, options):
    assert cli("measure", "scans", "--out", OUT, *options) == 2
    assert not OUT.exists()


def test_cubs_calibration_is_picked_up(still):
    save_png(Path("cubs/IMAGES/clin_0001_L.tiff"), still.image)
    Path("cubs/CF").mkdir()
    Path("cubs/CF/clin_0001_L_CF.txt").write_text("0.0625\r\n")
    cli("measure", "cubs", "--out", OUT)
    assert [(row["mm_per_px"], row["calibration_source"]) for row in by_name(OUT).values()] == [("0.0625", "cubs-cf")]


def test_results_are_never_overwritten_or_mixed_unless_asked(scans, capsys):
    cli("measure", *scans[:2], "--out", OUT)
    before = (OUT / "summary.csv").read_bytes()
    assert cli("measure", scans[2], "--out", OUT, "--mm-per-px", 0.06) == 2
    assert cli("measure", "typo", "--out", OUT, "--mm-per-px", 0.06, "--overwrite") == 2
    save_png(scans[0], still_of(cimt=1.0).image)
    assert cli("measure", *scans[:2], "--out", OUT) == 2
    assert "0.png has changed" in capsys.readouterr().err
    assert (OUT / "summary.csv").read_bytes() == before
    assert cli("measure", scans[0], "--out", OUT, "--overwrite") == 0
    assert np.diff(numbers(by_name(OUT).values(), "cimt_px")) < -3
    assert cli("measure", scans[2], "--out", OUT, "--mm-per-px", 0.06, "--overwrite") == 0
    assert list(by_name(OUT)) == ["2.png"]


def test_someone_elses_summary_is_left_alone(scans):
    Path("summary.csv").write_text("mine")
    assert (cli("measure", "scans", "--out", "."), Path("summary.csv").read_text()) == (2, "mine")


def test_a_moved_study_keeps_its_results(scans, capsys):
    cli("measure", scans[0], "missing.png", "--out", OUT)
    Path("scans").rename("moved")
    assert cli("measure", "moved/0.png", "--out", OUT) == 0
    assert "1 measured earlier" in capsys.readouterr().out
    assert [row["source"] for row in read_csv(OUT / "summary.csv")] == ["moved/0.png"]


def test_a_full_disk_keeps_what_is_finished(scans, monkeypatch, capsys):
    def fsync(_):
        if list(OUT.glob("records/*.npz")):
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as full:
        full.setattr(os, "fsync", fsync)
        assert cli("measure", "scans", "--out", OUT) == 1
    assert "No space left" in capsys.readouterr().err
    assert cli("measure", "scans", "--out", OUT) == 0
    assert "3 ok (1 measured earlier)" in capsys.readouterr().out


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_batch_goes_on_from_there(still, ending):
    for index in range(24):
        save_png(Path("scans", f"{index}.png"), still.image)
    command = [BIN / "carotid-marl", "measure", "scans", "--out", OUT]
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        while len(list(OUT.glob("records/*.npz"))) < 3 and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(ending)
    finished = {path: path.stat().st_mtime_ns for path in OUT.glob("records/*.npz")}
    assert 3 <= len(finished) < 24
    assert ending == signal.SIGKILL or len(by_name(OUT)) == len(finished)
    assert cli("measure", "scans", "--out", OUT) == 0
    assert len(by_name(OUT)) == 24
    assert all(path.stat().st_mtime_ns == written for path, written in finished.items())


@pytest.mark.parametrize("table", ["summary.csv", "frames.csv"])
def test_a_table_that_is_open_elsewhere_costs_nothing_else_and_is_named(scans, monkeypatch, capsys, table):
    cli("measure", scans[0], "--out", OUT)
    for name, method in (("replace", Path.replace), ("unlink", Path.unlink)):

        def refusing(path, *rest, real=method, **options):
            if OUT / table in (path, *rest):
                raise PermissionError(errno.EACCES, "Access is denied")
            return real(path, *rest, **options)

        monkeypatch.setattr(Path, name, refusing)
    assert cli("measure", "scans", "--out", OUT, "--overwrite", "--mm-per-px", 0.06) == 1
    assert f"open in another program or read-only: {OUT / table}" in capsys.readouterr().err
    assert len({row["source"] for row in read_csv(OUT / "contours.csv")}) == 3
    folder = OUT.resolve()
    monkeypatch.undo()
    monkeypatch.chdir(folder.parent)
    assert cli("measure", "scans", "--out", OUT, "--mm-per-px", 0.06) == 0
    assert "3 measured earlier" in capsys.readouterr().out
    assert len(read_csv(OUT / table)) == 3


def test_a_crashing_decoder_costs_only_its_own_scan(scans, monkeypatch):
    real = workers.measure_scan
    monkeypatch.setattr(
        workers,
        "measure_scan",
        lambda model, path, *rest, **named: os._exit(1) if path.stem == "1" else real(model, path, *rest, **named),
    )
    assert cli("measure", "scans", "--out", OUT) == 1
    assert [row["status"] for row in by_name(OUT).values()] == ["ok", "error", "ok"]


def test_no_patient_detail_gets_out(still, capsys):
    image = np.pad(still.image, ((60, 0), (0, 0)))
    cv2.putText(image, "SECRET NAME", (20, 40), cv2.FONT_HERSHEY_SIMPLEX, 1, 255, 2)
    header = dicom([image])
    header.update({"PatientName": "SECRET^NAME", "PatientID": "SECRET", "StudyDate": "19990817"})
    whole = save_dicom(Path("=cmd.dcm"), header).read_bytes()
    Path("cut.dcm").write_bytes(whole[: whole.index(b"SECRET") + 8])
    cli("measure", "=cmd.dcm", "cut.dcm", "--out", OUT)
    everything = "".join(capsys.readouterr()).encode() + b"".join(path.read_bytes() for path in OUT.rglob("*.*"))
    assert b"SECRET" not in everything
    assert b"19990817" not in everything
    assert [row["source"] for row in read_csv(OUT / "summary.csv")] == ["./=cmd.dcm", "cut.dcm"]
    results = Results(OUT)
    assert results.record(next(iter(results.origins()))).details.picture_box[1] > 150


def test_demo():
    for _ in range(2):
        assert cli("demo") == 0
    (row,) = by_name(Path("demo")).values()
    assert float(row["cimt_mm"]) == pytest.approx(0.7, abs=0.08)
    assert float(row["pulse_wave_velocity_m_per_s"]) == pytest.approx(5.3, abs=0.4)
