import numpy as np
import pytest

from carotid_marl.errors import UsageError
from carotid_marl.scans.options import ScanOptions
from carotid_marl.scans.scan_table import options_by_scan
from carotid_marl.spreadsheet import FORMULA_STARTS, Table, write_table
from tests.helpers import read_csv


def values(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return [(row.text("source"), row.number("x")) for row in Table(tmp_path / "t.csv", ("source", "x"))]


@pytest.mark.parametrize(
    "text",
    [
        "source,x\na b,1.5\nc,120.125\n",
        "\ufeffSOURCE;X\r\na b;1,5\r\nc;120,125\r\n",
        "sep=;\nTracings, 2026;;\n;;\n Source ; x ;\na b;1.5;\n;;\nc;120.125;\n\n",
        'source,x\r"a b","1,5"\rc,"120,125"',
        "x\tnote\tsource\n1,5\t\ta b\n120,125\tfine\tc\n",
    ],
)
def test_tables_as_spreadsheets_save_them(tmp_path, text):
    assert values(tmp_path, text) == [("a b", 1.5), ("c", 120.125)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("source;x\na;1,234\n", "row 2: is the ','"),
        ("source;x\na;1,5\nb;1.234\n", "row 3: is the '.'"),
        ("source,x\na,12 px\n", "row 2: x must be a number"),
        ("source,x,X\n", "twice"),
        ("source,y\n", "the column x"),
        ("source,x\né,1".encode("latin-1"), "CSV UTF-8"),
    ],
)
def test_ambiguous_tables_name_the_cause(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        values(tmp_path, text)


def scan_options(tmp_path, header):
    (tmp_path / "t.csv").write_text(f"source,{header}\na.png{',1' * len(header.split(','))}\n", "utf-8")
    return options_by_scan(tmp_path / "t.csv", [tmp_path / "a.png"], ScanOptions())[tmp_path / "a.png"]


LOOKALIKES = {
    "mm_per_px": "mm/px|MM / Pixel|mmpx|px/mm|µm/px|Pixel size (mm)|PixelSpacing|CF|scale|mm.per.px|mm_per_px_y|mm/pix",
    "mm_per_px_x": "mm/px x|x spacing|spacing_x (mm)|lateral mm/px|pixel width",
    "fps": "Frame rate|frames/s|FPS (Hz)|frames per second",
    "systolic_mmhg": "SBP|systolic|Systolic BP (mmHg)",
    "diastolic_mmhg": "DBP|diastolic pressure",
    "subject": "Subject ID|subjct|subject no.",
    "side": "Side (L/R)",
    "visit": "visit_number|Visit #",
}


@pytest.mark.parametrize(("meant", "names"), LOOKALIKES.items())
def test_a_header_that_resembles_a_known_one_is_never_passed_over(tmp_path, meant, names):
    for name in names.split("|"):
        with pytest.raises(UsageError, match=f"the nearest is '{meant}'"):
            scan_options(tmp_path, f"{name},{'side' if meant == 'visit' else 'visit'}")


def test_one_column_in_two_spellings_is_refused(tmp_path):
    with pytest.raises(UsageError, match="twice"):
        scan_options(tmp_path, "mm_per_px,mm/px")


def test_a_studys_own_columns_are_no_lookalikes(tmp_path):
    own = "age,date of birth,angle,site,id,group,ldl mg/dl,peak systolic velocity,frames,diabetes,pain scale,depth_mm"
    assert scan_options(tmp_path, f"subject,{own}").subject == "1"


def test_any_text_stays_text_and_comes_back(tmp_path):
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(list('=+-@,;"\n é颈a'), 6)).strip() + "z" for _ in range(200)]
    write_table(tmp_path / "t.csv", ("source", "x"), ({"source": text, "x": -1.5} for text in texts))
    assert not any(row["source"].startswith(FORMULA_STARTS) for row in read_csv(tmp_path / "t.csv"))
    assert values(tmp_path, (tmp_path / "t.csv").read_bytes()) == [(text, -1.5) for text in texts]
