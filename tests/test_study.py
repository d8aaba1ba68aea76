"""A whole study: its table, subjects, repeatability, and what goes into a paper."""

import shutil
from statistics import NormalDist

import numpy as np
import pytest
from PIL import Image

from carotid_marl import __version__
from carotid_marl.analysis.agreement import between_readers, between_repeats
from carotid_marl.analysis.reference import Reference
from carotid_marl.analysis.subjects import subject_rows
from carotid_marl.analysis.summary import Summary
from carotid_marl.errors import UsageError
from carotid_marl.scans.options import ScanOptions
from carotid_marl.scans.scan_table import options_by_scan
from carotid_marl.settings import read_yaml
from carotid_marl.study.folder import Results
from tests.helpers import ROOT, by_name, cli, numbers, read_csv

# Bland and Altman 1986, Table 1: peak flow by two meters, each twice.
WRIGHT = [494, 395, 516, 434, 476, 557, 413, 442, 650, 433, 417, 656, 267, 478, 178, 423, 427]
MINI = [512, 430, 520, 428, 500, 600, 364, 380, 658, 445, 432, 626, 260, 477, 259, 350, 451]
MINI_AGAIN = [525, 415, 508, 444, 500, 625, 460, 390, 642, 432, 420, 605, 227, 467, 268, 370, 443]
# Shrout and Fleiss 1979, Table 2: six targets and four judges.
RATINGS = np.array([[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]])


def test_the_statistics_against_published_examples():
    assert [between_repeats(RATINGS).icc, between_readers(RATINGS).icc] == pytest.approx([0.17, 0.29], abs=0.005)
    meters = between_readers(np.c_[WRIGHT, MINI])
    assert [meters.bias, (meters.limit_high - meters.bias) / 1.96] == pytest.approx([-2.1, 38.8], abs=0.05)
    repeats = between_repeats(np.c_[MINI, MINI_AGAIN])
    assert repeats.repeatability_coefficient / 1.96 == pytest.approx(28.2, abs=0.05)  # They double it, to 56.4.
    assert repeats.cv_percent == pytest.approx(100 * 28.2 / 2**0.5 / np.mean(MINI + MINI_AGAIN), abs=0.01)


def scan(cimt, side="L", angle="", visit="1", **values):
    known = {"subject": "P1", "plaque": False, "status": "ok" if cimt else "refused", "cimt_mm": cimt} | values
    return Summary(f"{cimt}{side}{angle}{visit}", side=side, angle=angle, visit=visit, **known)


def rows_of(*scans, reference=Reference()):  # noqa: B008
    return list(subject_rows(scans, reference))


def test_repeats_then_angles_then_sides_are_averaged_and_a_copy_counts_once():
    left = [scan(0.5, "L", "a"), scan(0.7, "left", "A"), scan(0.8, "Left", "b"), scan(0.55, "l", "a", copy_of="0.5La1")]
    (row,) = rows_of(*left, scan(1.0, "R", "a"), scan(None, "right", "b", plaque=None))
    assert (row["cimt_mm"], row["views"], row["views_missing"], row["plaque"]) == (
        pytest.approx(0.85),
        3,
        "right b",
        None,
    )


@pytest.mark.parametrize(
    ("first", "later", "change"),
    [
        ({"visit": "b", "date": "2020-01-01"}, {"visit": "a", "date": "2024-01-01"}, 25),
        ({"visit": "2", "age": 50}, {"visit": "10", "age": 52}, 50),
        ({"visit": "baseline"}, {"visit": "12 months"}, np.nan),
    ],
)
def test_the_change_is_from_the_first_visit_in_time(first, later, change):
    rows = rows_of(scan(0.7, **later), scan(0.6, **first))
    assert [row["visit"] for row in rows] == [first["visit"], later["visit"]]
    assert rows[1]["cimt_change_um_per_year"] == pytest.approx(change, nan_ok=True)


def test_percentiles_with_their_range_and_only_where_the_reference_reaches():
    (row,) = rows_of(scan(0.7, age=50, sex="female", cimt_low_mm=0.6, cimt_high_mm=0.8))
    women = NormalDist(0.40 + 8.20e-5 * 2500, 0.0467 + 1.63e-5 * 2500)
    found = [row[f"cimt_percentile{end}"] for end in ("_low", "", "_high")]
    assert found == pytest.approx([100 * women.cdf(value) for value in (0.6, 0.7, 0.8)])
    assert np.isnan(
        [rows_of(scan(0.7, **who))[0]["cimt_percentile"] for who in ({"age": 90, "sex": "male"}, {"age": 50})]
    ).all()


def dates_of(tmp_path, *dates):
    (tmp_path / "t.csv").write_text("source,Date\n" + "".join(f'{n}.png,"{date}"\n' for n, date in enumerate(dates)))
    scans = [tmp_path / f"{n}.png" for n in range(len(dates))]
    return [options.date for options in options_by_scan(tmp_path / "t.csv", scans, ScanOptions()).values()]


@pytest.mark.parametrize(
    "typed",
    [
        "2021-09-03",
        "2021/9/3",
        "20210903",
        "3.9.2021",
        "3 Sept 2021",
        "September 3rd, 2021",
        "03-Sep-21",
        "2021-09-03 14:05",
    ],
)
def test_dates_as_people_type_them(tmp_path, typed):
    assert dates_of(tmp_path, typed) == ["2021-09-03"]


def test_one_date_settles_the_order_for_its_column(tmp_path):
    assert dates_of(tmp_path, "01/03/2021", "31/03/21", "")[:2] == ["2021-03-01", "2021-03-31"]
    assert dates_of(tmp_path, "01/03/2021", "3/31/2021")[0] == "2021-01-03"


@pytest.mark.parametrize(
    ("dates", "cause"),
    [
        (["01/03/2021"], "2021-01-03 or 2021-03-01"),
        (["31/03/2021", "03/31/2021"], "another order"),
        (["44256"], "cannot read"),
        (["March 2021"], "cannot read"),
    ],
)
def test_a_doubtful_date_is_refused(tmp_path, dates, cause):
    with pytest.raises(UsageError, match=cause):
        dates_of(tmp_path, *dates)


def test_the_table_drops_nothing_and_the_report_names_no_folder(cohort):
    row = by_name(cohort)["0.png"]
    assert [row[name] for name in ("Study arm", "table_note", "change", "sex")] == [
        "'=A1",
        "seen twice",
        "-0.5",
        "male",
    ]
    assert [(row["subject"], row["views"]) for row in read_csv(cohort / "subjects.csv")] == [("P1", "1")] * 2 + [
        ("P2", "1")
    ]
    assert "Placeholder" not in (cohort / "report.html").read_text("utf-8")


def test_the_dictionary_explains_every_column_and_the_methods_follow_the_run(cohort):
    explained = {(row["table"], row["column"]): row for row in read_csv(cohort / "dictionary.csv")}
    for table in ("summary", "subjects", "frames", "contours", "plaques", "beats"):
        header = (cohort / f"{table}.csv").read_text("utf-8").splitlines()[0].split(",")
        assert all(explained[f"{table}.csv", column]["meaning"] for column in header)
    assert explained["summary.csv", "iad_compliance_mm2_per_kpa_low"]["unit"] == "mm² per kPa"
    methods = (cohort / "methods.txt").read_text("utf-8")
    for phrase in (__version__, "Of 5 scans", "ending 5 mm before the bulb", "given by the user (5 scans)", "Diaz"):
        assert phrase in methods
    assert read_yaml(ROOT / "CITATION.cff")["version"] == __version__


def test_an_own_reference_needs_nothing_measured_again(cohort, tmp_path, capsys):
    out, (row, *_) = shutil.copytree(cohort, tmp_path / "out"), read_csv(cohort / "subjects.csv")
    mean = float(row["cimt_mm"])
    (tmp_path / "own.csv").write_text(f"age,mean_mm,sd_mm\n50,{mean - 0.2:.4f},0.1\n70,{mean:.4f},0.1\n")
    scans = cohort.parent / "Placeholder Name"
    options = ("--table", scans / "table.csv", "--mm-per-px", 0.06, "--pressure", "120/80")
    assert cli("measure", scans, "--out", out, *options, "--reference", tmp_path / "own.csv") == 0
    assert "5 measured earlier" in capsys.readouterr().out
    assert float(read_csv(out / "subjects.csv")[0]["cimt_percentile"]) == pytest.approx(84.1, abs=0.1)
    assert "own.csv" in (out / "methods.txt").read_text("utf-8")


def test_repeated_views_and_a_figure(cohort, tmp_path):
    out = shutil.copytree(cohort, tmp_path / "out")
    assert cli("repeatability", out) == 0
    cimt = numbers([by_name(out)[f"{n}.png"] for n in (0, 1, 3, 4)], "cimt_mm").reshape(2, 2)
    row = read_csv(out / "repeatability.csv")[0]
    assert (row["quantity"], float(row["within_sd"])) == (
        "cimt",
        pytest.approx(np.sqrt(cimt.var(1, ddof=1).mean()), abs=1e-5),
    )
    assert Image.open(out / "repeatability.png").width > 1000
    source = next(iter(Results(out).origins().values())).source
    assert cli("figure", out, source, "--out", tmp_path / "figure.svg") == 0
    assert all(
        label in (tmp_path / "figure.svg").read_text() for label in ("5 mm", "Lumen-intima", "Start of the bulb")
    )
