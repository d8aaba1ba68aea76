"""What a running trial leaves in its folder and prints."""

import base64
import json
import shutil
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from ray.tune.logger import TBXLoggerCallback

from carotid_marl.files import replace_file
from carotid_marl.training.resuming import BOOKMARK, Bookmark, defining
from carotid_marl.training.stopping import watched_values
from carotid_marl.training.validation import OVERLAY

TABLES = ("result.json", "progress.csv")


class RunLog(TBXLoggerCallback):
    """TensorBoard with the validation overlays, a line of progress, and the best model beside the checkpoints."""

    def __init__(self, settings: dict[str, dict[str, Any]], checkpoints_kept: int | None) -> None:
        """`settings` are each trial's, by its name."""
        super().__init__()
        self.settings, self.checkpoints_kept = settings, checkpoints_kept

    def log_trial_start(self, trial: Any) -> None:
        super().log_trial_start(trial)
        for name in TABLES:  # Tune writes them elsewhere, and would then copy them over a resumed trial's.
            if (earlier := Path(trial.path, name)).is_file() and not Path(trial.local_path, name).exists():
                shutil.copyfile(earlier, Path(trial.local_path, name))
        flat = {key.removeprefix("config/"): value for key, value in defining(self.settings[str(trial)]).items()}
        trial.evaluated_params = {k: v if isinstance(v, str | float | int) else json.dumps(v) for k, v in flat.items()}

    def log_trial_result(self, iteration: int, trial: Any, result: dict[str, Any]) -> None:
        validation, steps = result.get("evaluation", {}), int(result["num_env_steps_sampled_lifetime"])
        overlay = validation.pop(OVERLAY, None)
        super().log_trial_result(iteration, trial, result | {"timesteps_total": steps})
        if overlay:
            picture = cv2.imdecode(np.frombuffer(base64.b64decode(overlay), np.uint8), cv2.IMREAD_COLOR)[..., ::-1]
            self._trial_writer[trial].add_image("evaluation/overlay", picture, steps, dataformats="HWC")
            self._trial_writer[trial].flush()
        errors = "".join(
            f"  {name.upper()} error {validation[key]:.2f} px"
            for name in ("cald", "cimt", "wall")
            if (key := f"{name}_mae_px") in validation
        )
        print(
            f"{trial}  iteration {result['training_iteration']}  {steps:,} steps  "
            f"{result['time_total_s']:.0f} s{errors}",
            flush=True,
        )

    def on_checkpoint(self, iteration: int, trials: Any, trial: Any, checkpoint: Any, **_: Any) -> None:
        folder, saved = Path(trial.path), Path(checkpoint.path)
        shutil.copytree(saved / "best_model", folder / "model", dirs_exist_ok=True)
        shutil.copytree(trial.local_path, folder, dirs_exist_ok=True)  # The logs, which a killed run would lose.
        values = {key: value for key, value in watched_values(trial.last_result).items() if np.isfinite(value)}
        bookmark = Bookmark(settings=defining(self.settings[str(trial)]), checkpoint=saved.name, values=values)
        replace_file(folder / BOOKMARK, bookmark.model_dump_json(indent=1))
        # Not left to Tune, which would keep those from before a resume for ever.
        earlier = sorted(path for path in folder.glob("checkpoint_*") if path.name <= saved.name)
        for old in earlier[: -self.checkpoints_kept] if self.checkpoints_kept else ():
            shutil.rmtree(old, ignore_errors=True)
