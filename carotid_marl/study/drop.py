"""Taking scans out of a results folder."""

import os
from pathlib import Path

from carotid_marl.errors import UsageError
from carotid_marl.scans.origin import Origin
from carotid_marl.study.folder import Results
from carotid_marl.study.format_1_edits import format_1_files
from carotid_marl.study.label_export import LABELS, export_labels
from carotid_marl.study.publish import holding, publish


def scans_named(origins: list[Origin], name: Path) -> list[Origin]:
    """By its `source` in the tables, its path, or a folder above it."""
    found = [
        o for o in origins if Path(o.source).is_relative_to(name) or Path(o.path).is_relative_to(os.path.realpath(name))
    ]
    if not found:
        raise UsageError(f"these results hold no scan {name}; name it as summary.csv does")
    return found


def drop_scans(results: Results, names: list[Path], missing: bool) -> list[Origin]:
    """Deletes their records, pictures and exported labels, and their edits unless a copy of the scan stays."""
    results.require()
    with holding(results):
        origins = list(results.origins().values())
        dropped = {origin for name in names for origin in scans_named(origins, name)}
        if missing:
            dropped |= {origin for origin in origins if not os.path.lexists(origin.path)}
            if len(dropped) == len(origins) > 1:
                raise UsageError("no scan would be left; if the study has moved, run `measure` on it in its new place")
        staying = {origin.digest for origin in origins if origin not in dropped}
        for origin in dropped:
            results.remove(origin)
            if origin.digest not in staying:
                readings = (Results(results.folder, name) for name in (None, *results.blind_readings()))
                for path in (*(each.history_path(origin) for each in readings), *format_1_files(results, origin)):
                    path.unlink(missing_ok=True)
        (results.folder / "readings.csv").unlink(missing_ok=True)
        publish(results)
        if (results.folder / LABELS).exists():
            export_labels(results)
    return [origin for origin in origins if origin in dropped]
