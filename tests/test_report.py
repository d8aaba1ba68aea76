"""The report, in real Chromium and on paper."""

import io
import shutil

from playwright.sync_api import expect
from pypdf import PdfReader

from carotid_marl.study.folder import Results
from carotid_marl.study.publish import publish
from carotid_marl.study.report import write_report
from tests.helpers import by_name, cli, dicom, save_dicom, save_png, still_of


def column(page, title, table="cohort"):
    """Its cells, after a click on its heading."""
    headings = page.locator(f"#{table} th")
    headings.get_by_role("button", name=title, exact=True).click()
    place = [text.strip() for text in headings.all_text_contents()].index(title) + 1
    return page.locator(f"#{table} td:nth-child({place})").all_text_contents()


def printed(page):
    return [" ".join(sheet.extract_text().split()) for sheet in PdfReader(io.BytesIO(page.pdf(format="A4"))).pages]


def test_it_is_offline_and_shows_each_scan(results, page):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((results / "report.html").as_uri())
    names = page.locator("#cohort a").all_inner_texts()
    assert names[0] == f"black.png {by_name(results)['black.png']['scan_id']}"
    assert any(name.startswith("<b>still.png") for name in names)
    page.get_by_role("link", name="loop.dcm").click()
    section = page.locator("section:target")
    expect(section).to_contain_text(f"{float(by_name(results)['loop.dcm']['cimt_mm']):.3f} mm")
    expect(section.locator("img")).not_to_have_js_property("naturalWidth", 0)
    assert section.locator("path.foot").get_attribute("d").count("M") == 2
    assert section.locator("path.untrusted").get_attribute("d")
    expect(page.locator("body")).to_contain_text(Results(results).run.model_fingerprint)
    assert all(url.startswith(("file:", "data:")) for url in requests)


def test_uncalibrated_scans_sort_by_their_pixels_and_show_their_distension(tmp_path, page, loop, still):
    for name, cimt in (("a", 1.0), ("b", 0.5), ("c", 0.8)):
        save_png(tmp_path / "scans" / f"{name}.png", still_of(cimt=cimt).image)
    save_png(tmp_path / "scans" / "black.png", still.image * 0)
    header = dicom((frame.image for frame in loop[:45]), fps=30)
    del header.SequenceOfUltrasoundRegions
    save_dicom(tmp_path / "scans" / "loop.dcm", header)
    cli("measure", tmp_path / "scans", "--out", tmp_path / "out")
    page.goto((tmp_path / "out" / "report.html").as_uri())
    for falling in (False, True):
        *values, last = column(page, "CIMT, mm")
        assert (values, last) == (sorted(values, key=lambda text: float(text[:-3]), reverse=falling), "")
    page.get_by_role("link", name="loop.dcm").click()
    expect(page.locator("section:target dt:text-is('Distension') + dd")).to_contain_text("px")
    section = page.locator("section:target").bounding_box()
    assert all(label.bounding_box()["x"] >= section["x"] for label in page.locator("section:target .wave span").all())


def test_a_study_has_an_overview_subjects_and_each_scans_own_pressure(cohort, page):
    page.goto((cohort / "report.html").as_uri())
    expect(page.locator("#overview")).to_contain_text("5 scans")
    assert column(page, "Visit") == ["1", "1", "1", "1", "2"]
    assert column(page, "Side") == ["left"] * 3 + ["right"] * 2
    column(page, "CIMT, mm", "subjects")
    assert page.locator("#subjects td:first-child").all_text_contents() == ["P2", "P1", "P1"]
    section = page.locator("section", has_text=by_name(cohort)["0.png"]["scan_id"])
    expect(section.locator("h3")).to_contain_text("P1, visit 1, left")
    expect(section).to_contain_text("128/82 mmHg")


def test_at_phone_width_nothing_overflows_and_words_stay_whole(cohort, page):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto((cohort / "report.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    for table in ("#subjects", "#cohort"):
        page.locator(f"{table} tbody tr").first.scroll_into_view_if_needed()
        cells = page.locator(f"{table} tbody tr").first.locator("td:visible").all()
        assert max(cell.bounding_box()["height"] for cell in cells) < 50


def test_print_repeats_the_headings_and_one_scan_prints_alone(cohort, tmp_path, page):
    results = Results(shutil.copytree(cohort, tmp_path / "out"))
    write_report(tmp_path / "long.html", results.run, publish(results).sections * 14, [], "")
    page.goto((tmp_path / "long.html").as_uri())
    assert all("Look at CALD, mm CIMT, mm Plaque" in sheet for sheet in printed(page)[:2])
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 688, "height": 1000})  # A4, without its margins.
    assert page.locator("th").evaluate_all("all => all.filter((th) => th.scrollWidth > th.clientWidth).length") == 0
    page.emulate_media(media="null")
    page.evaluate("window.print = () => {}")
    page.get_by_role("button", name="Print").first.click()
    (sheet,) = printed(page)
    assert (sheet.count("Phase"), "not a medical device" in sheet, "Look at CALD" in sheet) == (1, True, False)
