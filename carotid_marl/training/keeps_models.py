"""What every algorithm here adds to RLlib's: validation in millimetres, and model folders in its checkpoints."""

from abc import abstractmethod
from pathlib import Path
from typing import Any

from ray.rllib.algorithms.algorithm import Algorithm

from carotid_marl.policies.model import Description
from carotid_marl.training.export import Snapshot, write_model


class KeepsModels(Algorithm):
    """Its checkpoints also hold two model folders: `model` as it stands, and `best_model` by validation error."""

    best: Snapshot | None = None
    _latest: tuple[Snapshot, dict[str, str]] | None = None  # Until the weights change.

    @abstractmethod
    def _validate(self) -> tuple[Snapshot, dict[str, str]]:
        """The model as it stands, and its overlay."""

    def _validated(self) -> Snapshot:
        if self._latest is None:
            self._latest = self._validate()
            if self.best is None or self._latest[0].error < self.best.error:
                self.best = self._latest[0]
        return self._latest[0]

    def validation_results(self) -> dict[str, Any]:
        return self._validated().description.training["validation"] | (self._latest[1] if self._latest else {})

    def save_to_path(self, path: Any = None, **kwargs: Any) -> str:
        latest, start_from = self._validated(), self.config.get("start_from")
        saved = super().save_to_path(path, **kwargs)
        write_model(latest, Path(saved) / "model", start_from)
        write_model(self.best or latest, Path(saved) / "best_model", start_from)
        return saved

    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        best = self.best and (self.best.weights, self.best.description.model_dump(mode="json"))
        return super().get_state(*args, **kwargs) | {"models": {"best": best, "time_total_s": self._time_total}}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        if own := state.get("models") or state.get("april"):  # Format 1 had only the second.
            best, self._time_total = own["best"], own.get("time_total_s", 0)
            self.best = best and Snapshot(best[0], Description.load(best[1] | {"format_version": 2}))
        self._latest = None
