"""Deciding what is left to measure, without overwriting or mixing results."""

import os

from carotid_marl.errors import UsageError
from carotid_marl.scans.origin import Origin
from carotid_marl.study.folder import Results, Run, key_of
from carotid_marl.study.publish import PUBLISHED

_WAY_OUT = "use another --out, or --overwrite to replace"


def open_run(results: Results, run: Run, overwrite: bool) -> None:
    """Makes the folder one for these settings."""
    if not results.exists:
        foreign = [name for name in (*PUBLISHED, "overlays", "records") if (results.folder / name).exists()]
        if foreign and not overwrite:
            raise UsageError(f"{results.folder} already has a {foreign[0]} that is not from this tool; {_WAY_OUT} it")
        results.save_run(run)
    elif differences := results.run.differences(run):
        earlier = results.origins()
        if not overwrite and any(results.record(key).details.failure != "error" for key in earlier):
            raise UsageError(
                f"{results.folder} holds results of other settings ({differences[0]}); {_WAY_OUT} them all"
            )
        for origin in earlier.values():
            results.remove(origin)
        for name in PUBLISHED:
            (results.folder / name).unlink(missing_ok=True)
        results.save_run(run.model_copy(update={"rectify": results.run.rectify}))


def remaining(results: Results, origins: list[Origin], overwrite: bool) -> list[Origin]:
    """The inputs that have no standing result. Unreadable files are always tried again."""
    earlier = results.origins()
    for key, old in list(earlier.items()):
        if not os.path.lexists(old.path) and results.record(key).details.failure == "error":
            results.remove(earlier.pop(key))  # A mistyped name, or a bad file that has been taken away.
    by_source = {origin.source: origin for origin in earlier.values()}
    by_content = {old.digest: old for old in earlier.values() if not os.path.lexists(old.path)}
    todo = []
    for origin in origins:
        key, namesake = key_of(origin), by_source.get(origin.source)
        copied = namesake if namesake and namesake.digest == origin.digest else None
        if key not in earlier and (moved := copied or by_content.pop(origin.digest, None)) and key_of(moved) in earlier:
            earlier[key] = moved.model_copy(update={"source": origin.source, "path": origin.path})
            results.move(earlier.pop(key_of(moved)), earlier[key])
        elif key not in earlier and namesake:  # The same relative path, from another working directory.
            origin = origin.model_copy(update={"source": origin.path})
        if (before := earlier.get(key)) is None:
            todo.append(origin)
        elif overwrite or results.record(key).details.failure == "error":
            todo.append(origin.model_copy(update={"source": before.source}))
        elif (before.digest, before.sidecar, before.options) != (origin.digest, origin.sidecar, origin.options):
            what = "has changed or gone" if before.digest != origin.digest else "has another calibration or table row"
            raise UsageError(f"{origin.source} {what} since it was measured; {_WAY_OUT} its result")
    return todo
