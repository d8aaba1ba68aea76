import shutil

import pytest
from playwright.sync_api import sync_playwright

from carotid_marl import measure
from tests.helpers import MM_PER_PX, cli, dicom, loop_stills, save_dicom, save_png, still_of


@pytest.fixture(scope="session")
def still():
    return still_of()


@pytest.fixture(scope="session")
def reference(still):
    return measure(still.image, mm_per_px=MM_PER_PX)


@pytest.fixture(scope="session")
def loop():
    """Two and a half beats at 30 frames/s. Frames 20 and 21 are blurred, and the probe is off in 45."""
    return loop_stills(frames=75, blurred=frozenset({20, 21}), lifted=frozenset({45}))


@pytest.fixture(scope="session")
def study(tmp_path_factory, still, loop):
    folder = tmp_path_factory.mktemp("study")
    save_dicom(folder / "scans" / "loop.dcm", dicom((frame.image for frame in loop), fps=30))
    save_png(folder / "scans" / "<b>still.png", still.image)
    save_png(folder / "scans" / "black.png", still.image * 0)
    assert cli("measure", folder / "scans", "--out", folder / "out") == 1
    return folder


@pytest.fixture
def results(study, tmp_path):
    """A results folder of its own: a calibrated loop, an uncalibrated still and a refused picture."""
    return shutil.copytree(study / "out", tmp_path / "out")


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    """The results of two subjects, each with a repeated view. P1 has a bulb in view, and a second visit."""
    scans = tmp_path_factory.mktemp("cohort") / "Placeholder Name"
    table = [
        "source,Subject,visit,side,date,age,sex,Study arm,note,change,systolic_mmhg,diastolic_mmhg",
        "0.png,P1,1,L,1 March 2021,60,M,=A1,seen twice,-0.5,128,82",
        "1.png,P1,1,left,1 March 2021,60,M,,,,,",
        "2.png,P1,2,Left,1 March 2023,62,M,,,,,",
        "3.png,P2,1,R,,45,F,,,,,",
        "4.png,P2,1,right,,45,F,,,,,",
    ]
    for index, cimt in enumerate((0.7, 0.74, 0.8, 0.5, 0.55)):
        save_png(scans / f"{index}.png", still_of(index, cimt=cimt, bulb_x=5.0 * (index < 3)).image)
    (scans / "table.csv").write_text("\n".join(table))
    options = ("--table", scans / "table.csv", "--mm-per-px", MM_PER_PX, "--pressure", "120/80")
    assert cli("measure", scans, "--out", scans.parent / "out", *options) == 0
    return scans.parent / "out"


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    """24 clear simulated stills and their `labels.csv`."""
    from carotid_marl.data.simulator.dataset import write_dataset
    from carotid_marl.data.simulator.ranges import CLEAR

    folder = tmp_path_factory.mktemp("dataset")
    write_dataset(folder, 24, 1, 5, CLEAR)
    return folder


@pytest.fixture
def page():
    """A page in real Chromium, which must log no error."""
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        pytest.skip("no Chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path)
        page, errors = browser.new_page(viewport={"width": 1400, "height": 850}), []
        page.on("pageerror", errors.append)
        yield page
        browser.close()
    assert not errors
