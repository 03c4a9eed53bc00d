"""The parts of ML-Agents' run folder that tools rely on: a model per checkpoint, and their list."""

import json
import time
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from demotools import __version__
from demotools.files import atomic_output
from demotools.policy.onnx.export import checked_onnx
from demotools.policy.paths import folder_name
from demotools.training.mlagents_run import read_status
from demotools.training.run_files import (
    STATUS_PATH,
    checkpoint_model,
    model_path,
    numbered_checkpoint,
)
from demotools.training.self_play import SAVED_AS
from demotools.training.training import Training, TrainingCallback

_FORMAT_VERSION = "0.3.0"


class TrainingStatus(TrainingCallback):
    def __init__(self, run_folder: Path, is_resumed: bool) -> None:
        self._run_folder, self._path = run_folder, run_folder / STATUS_PATH
        earlier = read_status(self._path) if is_resumed else {}
        self._status = {
            name: status.model_dump(exclude_unset=True) for name, status in earlier.items()
        }
        self._status["metadata"] = {
            "stats_format_version": _FORMAT_VERSION,
            "demotools_version": __version__,
            "torch_version": version("torch"),
        }

    def on_checkpoint(self, training: Training, extras: Mapping[str, Any]) -> None:
        folder = self._run_folder / folder_name(training.name)
        checkpoint = numbered_checkpoint(folder, training.steps)
        model, status = checkpoint_model(checkpoint), self._status.setdefault(training.name, {})
        if training.is_exportable and checkpoint.exists():
            policy = training.policy
            content = checked_onnx(policy, f"'{training.name}'", policy.unity_runtime)
            with atomic_output(model) as scratch:
                scratch.write_bytes(content)
        entry = {
            "steps": training.steps,
            "file_path": str(model),
            "reward": training.mean_return,
            "creation_time": time.time(),
            "auxillary_file_paths": [str(checkpoint)],  # Spelled so.
        }
        listed = [
            each for each in status.get("checkpoints", []) if each.get("steps") != training.steps
        ]
        status["checkpoints"] = [
            e for e in (*listed, entry) if Path(str(e.get("file_path"))).exists()
        ]
        status["final_checkpoint"] = entry | {"file_path": str(model_path(folder))}
        if SAVED_AS in extras:
            status["elo"] = extras[SAVED_AS]["elo"]
        for name, lesson in extras.get("lessons", {}).items():
            self._status.setdefault(name, {})["lesson_num"] = lesson
        with atomic_output(self._path) as scratch:
            scratch.write_text(json.dumps(self._status, indent=4), encoding="utf-8")
