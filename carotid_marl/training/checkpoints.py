"""The model in a checkpoint."""

from pathlib import Path

from carotid_marl.errors import UsageError
from carotid_marl.files import make_empty_folder
from carotid_marl.policies.model import DESCRIPTION, copy_model
from carotid_marl.training.export import write_model


def export_checkpoint(checkpoint: Path, out: Path, best: bool) -> None:
    if ((folder := checkpoint / ("best_model" if best else "model")) / DESCRIPTION).is_file():
        return copy_model(folder, out)
    if best or not (checkpoint / "rllib_checkpoint.json").is_file():
        raise UsageError(f"{checkpoint} is not a checkpoint_NNNNNN folder with a {folder.name}")
    from carotid_marl.training.stock import format_1_snapshot  # Only this needs Ray.

    make_empty_folder(out)
    return write_model(format_1_snapshot(checkpoint), out, None)
