"""A methods paragraph, from a run's own settings and results."""

from collections import Counter

from carotid_marl import __version__
from carotid_marl.analysis.summary import Summary
from carotid_marl.study.folder import Run

CALIBRATIONS = {
    "dicom": "the DICOM header",
    "user": "a spacing given by the user",
    "cubs-cf": "the CUBS calibration files",
    "ruler": "a line drawn by a reader",
    "screen-ruler": "the ruler on the screen",
}


def _scans(count: int) -> str:
    return f"{count} scan{'s' * (count != 1)}"


def _listed(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def methods_paragraph(run: Run, scans: list[Summary]) -> str:
    limits, status = run.thresholds, Counter(scan.status for scan in scans)
    measured = [scan for scan in scans if scan.status in ("ok", "partial")]
    nearest = "or as near to there as clear, plaque-free wall allowed"
    stretches = {
        "mannheim": f"over {limits.stretch_mm:g} mm ending {limits.mannheim_gap_mm:g} mm before the bulb, {nearest}",
        "ase": f"over the last {limits.stretch_mm:g} mm before the bulb, {nearest}",
        "clearest": "on the clearest plaque-free part of the common carotid",
        "columns": "on a stretch chosen by hand",
    }
    protocols, sources = (
        Counter(getattr(scan, name) for scan in measured) for name in ("protocol", "calibration_source")
    )
    calibrated = [
        f"{CALIBRATIONS['dicom' if source.startswith('dicom') else source]} ({_scans(count)})"
        for source, count in sources.most_common()
        if source
    ]
    placed = [f"{stretches[name]} ({_scans(count)})" for name, count in protocols.most_common()]
    reviewed, beating = [scan for scan in scans if scan.review], sum(scan.phase == "end-diastole" for scan in measured)
    marks = Counter(word for scan in reviewed for word in scan.review.split())
    sentences = [
        f"Longitudinal B-mode scans of the common carotid artery were analysed with carotid-marl {run.version} "
        f"({'a model of our own' if run.model_folder else 'the shipped model'}, {run.model_fingerprint}), in which "
        "reinforcement-learning agents place the near wall and the far wall's lumen-intima and media-adventitia "
        "boundaries, after the APRIL method.",
        run.version != __version__ and f"The values were worked out with release {__version__}.",
        f"Of {_scans(len(scans))}, {status['ok']} gave lumen diameter and intima-media thickness (CIMT), "
        f"{status['partial']} only some values, and {status['refused'] + status['error']} none.",
        bool(placed) and f"Both were averaged {_listed(placed)}.",
        bool(calibrated) and f"The scale came from {_listed(calibrated)}.",
        sources[""] and f"There was no scale for {_scans(sources[''])}.",
        beating and f"Values are end-diastolic, averaged over the beats, in {_scans(beating)}.",
        len(measured) - beating and f"The cardiac phase is unknown in {_scans(len(measured) - beating)}.",
        f"Plaque was a wall thicker than {limits.plaque_thickness_mm:g} mm, or a focal bulge of at least "
        f"{limits.plaque_bulge_mm:g} mm or {limits.plaque_bulge_share:.0%} of the wall around it, on either wall.",
        any(scan.beta_stiffness for scan in scans)
        and "Stiffness was worked out from distension and the given blood pressures.",
        f"A reader reviewed {_scans(len(reviewed))}, edited {marks['edited']} and rejected {marks['rejected']}."
        if reviewed
        else "No scan was reviewed by a reader.",
        any(scan.subject for scan in scans)
        and "For each subject and visit, angles were averaged within each side, and then the sides.",
        any(scan.age for scan in scans) and f"Percentiles for age and sex follow {run.reference.name}.",
        run.model_intervals,
    ]
    return " ".join(sentence for sentence in sentences if isinstance(sentence, str))
