"""The parts of ML-Agents' run folder that tools rely on: a model per checkpoint, and their list."""

import json
import time
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from demotools import __version__
from demotools.files import atomic_output
from demotools.training.behavior_training import BehaviorTraining
from demotools.training.export import write_model
from demotools.training.mlagents_run import STATUS_PATH, read_status
from demotools.training.run_folder import checkpoint_model, model_path, numbered_checkpoint
from demotools.training.self_play import SAVED_AS

_FORMAT_VERSION = "0.3.0"


class TrainingStatus:
    def __init__(self, run_folder: Path, is_resumed: bool) -> None:
        self._path = run_folder / STATUS_PATH
        earlier = read_status(self._path) if is_resumed else {}
        self._status = {name: own.model_dump(exclude_unset=True) for name, own in earlier.items()}
        self._status["metadata"] = {
            "stats_format_version": _FORMAT_VERSION,
            "demotools_version": __version__,
            "torch_version": version("torch"),
        }

    def add_checkpoint(self, run: BehaviorTraining, extras: Mapping[str, Any]) -> None:
        checkpoint = numbered_checkpoint(run.folder, run.steps)
        model, own = checkpoint_model(checkpoint), self._status.setdefault(run.name, {})
        if run.is_exportable and checkpoint.exists():
            write_model(run.policy, f"'{run.name}'", model)
        entry = {
            "steps": run.steps,
            "file_path": str(model),
            "reward": run.mean_return,
            "creation_time": time.time(),
            "auxillary_file_paths": [str(checkpoint)],  # Spelled so.
        }
        listed = [each for each in own.get("checkpoints", []) if each.get("steps") != run.steps]
        own["checkpoints"] = [e for e in (*listed, entry) if Path(str(e.get("file_path"))).exists()]
        own["final_checkpoint"] = entry | {"file_path": str(model_path(run.folder))}
        if SAVED_AS in extras:
            own["elo"] = extras[SAVED_AS]["elo"]
        for name, lesson in extras.get("lessons", {}).items():
            self._status.setdefault(name, {})["lesson_num"] = lesson
        with atomic_output(self._path) as scratch:
            scratch.write_text(json.dumps(self._status, indent=4), encoding="utf-8")
