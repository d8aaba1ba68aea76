"""Making the tables and the report from a folder's records and edits."""

from contextlib import ExitStack

from carotid_marl.analysis.findings import FRAME_COLUMNS, findings
from carotid_marl.analysis.summary import SUMMARY_COLUMNS
from carotid_marl.files import replacing
from carotid_marl.spreadsheet import csv_line, write_table
from carotid_marl.study.folder import Results
from carotid_marl.study.rectified_table import RectifySettings, rectify_tables
from carotid_marl.study.report import ScanSection, scan_section, write_report
from carotid_marl.study.tables import CONTOUR_COLUMNS, contour_lines, frame_lines

PUBLISHED = ("summary.csv", "frames.csv", "contours.csv", "reviewed.csv", "rectified.csv", "report.html")


def publish(results: Results) -> list[ScanSection]:
    """`frames.csv` and `contours.csv` are always the model's own. The rest has the edits applied."""
    folder, run, sections = results.folder, results.run, []
    with ExitStack() as stack:
        frames, contours, reviewed = (
            stack.enter_context(replacing(folder / f"{name}.csv")) for name in ("frames", "contours", "reviewed")
        )
        frames.write(csv_line(("source", *FRAME_COLUMNS)))
        reviewed.write(csv_line(("source", *FRAME_COLUMNS)))
        contours.write(csv_line(CONTOUR_COLUMNS))
        for key, origin in results.origins().items():
            model, edits = findings(results.record(key)), results.history(origin).current
            final = results.reviewed(model, edits)
            frames.writelines(frame_lines(origin.source, model.frames, FRAME_COLUMNS))
            contours.writelines(contour_lines(model.record))
            if edits.label:
                reviewed.writelines(frame_lines(origin.source, final.frames, FRAME_COLUMNS))
            sections.append(scan_section(key, final, edits))
    if not any(section.summary.review for section in sections):
        (folder / "reviewed.csv").unlink()
    write_table(folder / "summary.csv", SUMMARY_COLUMNS, (vars(section.summary) for section in sections))
    if run.rectify:
        rectify_tables(folder, RectifySettings.load(run.rectify))
    write_report(folder / "report.html", run, sections)
    return sections
