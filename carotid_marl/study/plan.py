"""Deciding what is left to measure, without overwriting or mixing results."""

import os
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from carotid_marl.errors import UsageError
from carotid_marl.files import FileInUseError, remove_file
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
            with suppress(FileInUseError):  # Publishing names it, if it is still open then.
                remove_file(results.folder / name)
        results.save_run(run.model_copy(update={"rectify": results.run.rectify}))
    elif results.run.reference != run.reference:  # It needs nothing measured again.
        results.save_run(results.run.model_copy(update={"reference": run.reference}))


def _follow_moves(results: Results, origins: list[Origin]) -> None:
    """A record goes with its content: to a new name, a new folder, or a name that another scan has left."""
    earlier, now = results.origins(), {key_of(origin): origin for origin in origins}
    homeless, sources = defaultdict(list), {(origin.source, origin.digest) for origin in origins}
    for key, old in earlier.items():
        # A study that was copied and is measured from its new place has the same sources.
        left = not os.path.lexists(old.path) or (old.source, old.digest) in sources
        if now[key].digest != old.digest if key in now else left:
            homeless[old.digest].append(old)
    moves = []
    for key, origin in now.items():
        if (key not in earlier or earlier[key].digest != origin.digest) and (copies := homeless[origin.digest]):
            old = min(
                copies,
                key=lambda copy: (copy.options != origin.options, Path(copy.path).name != Path(origin.path).name),
            )
            copies.remove(old)
            moves.append((old, old.model_copy(update={"source": origin.source, "path": origin.path})))
    results.move(moves)
    taken = {key_of(new) for _, new in moves}
    for digest in {origin.digest for origin in origins}:
        for old in homeless[digest]:  # A copy that has gone, while its content is still there.
            if key_of(old) not in taken | now.keys():
                results.remove(old)


def _forget_errors(results: Results, inputs: list[Path], origins: list[Origin]) -> None:
    """Of a mistyped name, a bad file that has been taken away, or a folder that can now be read."""
    roots, keys = [Path(os.path.realpath(path)) for path in inputs if path.is_dir()], set(map(key_of, origins))
    for key, old in results.origins().items():
        passed = key not in keys and (not os.path.lexists(old.path) or any(map(Path(old.path).is_relative_to, roots)))
        if passed and results.record(key).details.failure == "error":
            results.remove(old)


def remaining(results: Results, inputs: list[Path], origins: list[Origin], overwrite: bool) -> list[Origin]:
    """The inputs that have no standing result. Unreadable files are always tried again."""
    _forget_errors(results, inputs, origins)
    _follow_moves(results, origins)
    earlier, todo = results.origins(), []
    sources = {origin.source for origin in earlier.values()}
    for origin in origins:
        if (before := earlier.get(key := key_of(origin))) is None:
            # The same relative path may have been given from another working directory.
            todo.append(origin.model_copy(update={"source": origin.path}) if origin.source in sources else origin)
        elif overwrite or results.record(key).details.failure == "error":
            todo.append(origin.model_copy(update={"source": before.source}))
        elif (before.digest, before.sidecar, before.options) != (origin.digest, origin.sidecar, origin.options):
            what = "has changed or gone" if before.digest != origin.digest else "has another calibration or table row"
            raise UsageError(f"{origin.source} {what} since it was measured; {_WAY_OUT} its result")
    return todo
