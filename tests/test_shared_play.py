"""Stills that are measured together give exactly what each gives alone."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from carotid_marl.policies import shared_play
from carotid_marl.policies.q_network import Encoding
from carotid_marl.policies.shared_play import SharedPlay
from carotid_marl.scans.origin import Origin
from carotid_marl.study.workers import measure_first, measure_one, model_files
from carotid_marl.tracing.threads import unsplit_operations
from tests.helpers import dicom, save_dicom, save_png, still_of


def test_a_scans_walls_do_not_depend_on_the_scans_beside_it(tmp_path, monkeypatch):
    images = [still_of(0).image, np.zeros((200, 200), np.uint8), still_of(1, tilt=-0.1).image, still_of(2).image]
    paths = [save_png(tmp_path / f"{index}.png", image) for index, image in enumerate(images)]
    (tmp_path / "broken.png").write_text("text")
    paths += [tmp_path / "broken.png", save_dicom(tmp_path / "loop.dcm", dicom(images[:1] * 3, 30)), paths[0]]
    origins, files = [Origin(source=path.name, path=str(path)) for path in paths], model_files(None)
    batches, played = [], shared_play.played
    monkeypatch.setattr(shared_play, "played", lambda *args: batches.append(len(args[2].features)) or played(*args))

    together = {record.details.origin.source: record for record in measure_first(files, origins, 1)}
    assert together.keys() == {path.name for path in paths}  # What follows the loop is left for later.
    assert len(batches) == 2  # The whole arteries, and then the stretches.
    assert batches[1] >= 3
    for origin in origins:
        with unsplit_operations():
            alone, shared = measure_one(files, "cpu", origin, 1), together[origin.source]
        assert shared.details == alone.details
        np.testing.assert_array_equal(shared.walls, alone.walls)
        np.testing.assert_array_equal(shared.artery.walls, alone.artery.walls)
    assert len(measure_first(files, origins[-2:], 1)) == 1


def test_a_failure_reaches_every_thread_that_waits(monkeypatch):
    monkeypatch.setattr(shared_play, "played", lambda *_: 1 / 0)
    shared = SharedPlay(3)

    def work():
        with shared.turn(), pytest.raises(ZeroDivisionError):
            shared(None, None, Encoding(torch.zeros(1)))

    with ThreadPoolExecutor(3) as pool:
        assert [future.exception(10) for future in [pool.submit(work) for _ in range(3)]] == [None] * 3
