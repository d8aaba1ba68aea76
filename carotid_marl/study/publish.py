"""Making the tables and the report from a folder's records and edits."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, NamedTuple

from carotid_marl.analysis.findings import beat_rows
from carotid_marl.analysis.frame_values import FRAME_COLUMNS
from carotid_marl.analysis.rectify import RectifySettings
from carotid_marl.analysis.subjects import SUBJECT_COLUMNS, subject_rows
from carotid_marl.analysis.summary import SUMMARY_COLUMNS, Summary
from carotid_marl.files import FileInUseError, remove_file, replace_file, replacing
from carotid_marl.scans.origin import Origin
from carotid_marl.spreadsheet import csv_line, write_table
from carotid_marl.study.dictionary import DICTIONARY_COLUMNS, dictionary_rows
from carotid_marl.study.folder import FolderBusyError, Results, overlay_name
from carotid_marl.study.format_1_edits import adopt_format_1_edits
from carotid_marl.study.methods import methods_paragraph
from carotid_marl.study.overlay import current_overlay, write_overlay
from carotid_marl.study.rectified_table import rectify_tables
from carotid_marl.study.report import ScanSection, scan_section, write_report
from carotid_marl.study.tables import (
    BEAT_COLUMNS,
    CONTOUR_COLUMNS,
    PLAQUE_COLUMNS,
    contour_lines,
    frame_lines,
    own_cells,
    plaque_rows,
)

PUBLISHED = (
    "summary.csv",
    "frames.csv",
    "contours.csv",
    "plaques.csv",
    "beats.csv",
    "subjects.csv",
    "dictionary.csv",
    "methods.txt",
    "reviewed.csv",
    "rectified.csv",
    "report.html",
)
TABLES = {
    "summary": SUMMARY_COLUMNS,
    "subjects": SUBJECT_COLUMNS,
    "frames": ("source", *FRAME_COLUMNS),
    "contours": CONTOUR_COLUMNS,
    "plaques": PLAQUE_COLUMNS,
    "beats": BEAT_COLUMNS,
}


@contextmanager
def holding(results: Results, wait_s: float = 5) -> Iterator[None]:
    """The folder's lock. Readers go on editing meanwhile, so whoever lets go of it makes the tables catch up."""
    with results.locked(wait_s):
        adopt_format_1_edits(results)
        yield
    with suppress(FolderBusyError):  # Then that one does.
        while results.unpublished.exists():
            with results.locked(0):
                if in_use := publish(results).in_use:
                    raise in_use[0]


def first_copies(origins: dict[str, Origin]) -> dict[str, Origin]:
    """For each content, the first file in the tables that has it."""
    return {origin.digest: origin for origin in reversed(origins.values())}


def marked_as_copy(summary: Summary, first: Origin) -> Summary:
    if first.source == summary.source or summary.status == "error":
        return summary
    return replace(summary, copy_of=first.source, look_at="; ".join(filter(None, ["a second copy", summary.look_at])))


class Published(NamedTuple):
    sections: list[ScanSection]
    in_use: list[FileInUseError]  # Files that another program holds open. They are written once it has let go.


def publish(results: Results) -> Published:
    results.unpublished.unlink(missing_ok=True)
    in_use: list[FileInUseError] = []
    try:
        sections = _write_all(results, in_use)
    except BaseException:
        results.unpublished.touch()
        raise
    if in_use:
        results.unpublished.touch()
    return Published(sections, in_use)


@contextmanager
def _noting(in_use: list[FileInUseError]) -> Iterator[None]:
    try:
        yield
    except FileInUseError as error:
        in_use.append(error)


@contextmanager
def _replacing(path: Path, in_use: list[FileInUseError]) -> Iterator[IO[str]]:
    with _noting(in_use), replacing(path) as stream:
        yield stream


def _write_all(results: Results, in_use: list[FileInUseError]) -> list[ScanSection]:
    """`frames.csv` and `contours.csv` are always the model's own. The rest has the edits applied."""
    folder, run, origins, sections = results.folder, results.run, results.origins(), []
    firsts, plaques, beats, drawings = first_copies(origins), [], [], []
    with ExitStack() as stack:
        painter = stack.enter_context(ThreadPoolExecutor(1))  # Encoding a PNG lets go of the interpreter.
        frames, contours, reviewed = (
            stack.enter_context(_replacing(folder / f"{name}.csv", in_use))
            for name in ("frames", "contours", "reviewed")
        )
        frames.write(csv_line(("source", *FRAME_COLUMNS)))
        reviewed.write(csv_line(("source", *FRAME_COLUMNS)))
        contours.write(csv_line(CONTOUR_COLUMNS))
        for key, origin in origins.items():
            model, final = results.findings(results.record(key), results.history(origin))
            frames.writelines(frame_lines(origin.source, model.frames, FRAME_COLUMNS))
            contours.writelines(contour_lines(model))
            if final.summary.review:
                reviewed.writelines(frame_lines(origin.source, final.frames, FRAME_COLUMNS))
            plaques += list(plaque_rows(final))
            beats += list(beat_rows(final))
            if overlay := current_overlay(results, final):
                drawings.append(painter.submit(write_overlay, folder / overlay_name(origin), overlay))
            summary = replace(
                marked_as_copy(final.summary, firsts[origin.digest]),
                scan_id=f"#{key[:5]}",
                overlay=overlay_name(origin) if overlay else "",
            )
            sections.append(scan_section(key, final._replace(summary=summary), overlay))
    summaries, own = [section.summary for section in sections], [own_cells(origin) for origin in origins.values()]
    own_columns, subjects = list(dict.fromkeys(chain(*own))), list(subject_rows(summaries, run.reference))
    rows, methods = (
        (vars(s) | cells for s, cells in zip(summaries, own, strict=True)),
        methods_paragraph(run, summaries),
    )
    steps: list[Callable[[], object]] = [
        *(drawing.result for drawing in drawings),
        partial(write_table, folder / "summary.csv", (*SUMMARY_COLUMNS, *own_columns), rows),
        partial(write_table, folder / "subjects.csv", SUBJECT_COLUMNS, subjects),
        partial(write_table, folder / "dictionary.csv", DICTIONARY_COLUMNS, dictionary_rows(TABLES, own_columns)),
        partial(replace_file, folder / "methods.txt", methods + "\n"),
        partial(write_table, folder / "plaques.csv", PLAQUE_COLUMNS, plaques),
        partial(write_table, folder / "beats.csv", BEAT_COLUMNS, beats),
        *[partial(remove_file, folder / "reviewed.csv")] * (not any(section.summary.review for section in sections)),
        *([partial(rectify_tables, folder, RectifySettings.load(run.rectify))] if run.rectify else []),
        partial(write_report, folder / "report.html", run, sections, subjects, methods),
    ]
    for step in steps:
        with _noting(in_use):
            step()
    return sections
