"""Where a run keeps its files: DIR/ID/configuration.yaml, and a folder for each behavior."""

import re
from pathlib import Path
from typing import get_args

from demotools.errors import DemotoolsError
from demotools.policy.paths import (
    CHECKPOINT_NAME,
    POLICY_NAME,
    folder_name,
    model_for_runtime,
    policy_in,
)
from demotools.spec import Runtime

CONFIG_NAME = "configuration.yaml"
CURVE_NAME = "learning_curve.png"
REPORT_NAME = "report.json"
BEST_POLICY_NAME, BEST_MODEL_NAME = "best_policy.pt", "best_policy.onnx"


def numbered_checkpoint(behavior_folder: Path, steps: int) -> Path:
    return behavior_folder / f"checkpoint-{steps}.pt"


def checkpoint_model(checkpoint: Path) -> Path:
    """What `demotools-learn` exports beside a numbered checkpoint, by ML-Agents' name."""
    steps = checkpoint.stem.removeprefix("checkpoint")
    return checkpoint.with_name(f"{checkpoint.parent.name}{steps}.onnx")


def numbered_checkpoints(behavior_folder: Path) -> list[Path]:
    """Oldest first."""
    matches = (
        re.fullmatch(r"checkpoint-(\d+)\.pt", path.name) for path in behavior_folder.glob("*.pt")
    )
    numbered = sorted((int(match[1]), match[0]) for match in matches if match)
    return [behavior_folder / name for _, name in numbered]


def model_path(behavior_folder: Path) -> Path:
    """Beside the folder, where ML-Agents puts it."""
    return behavior_folder.with_name(f"{behavior_folder.name}.onnx")


class RunFolder:
    def __init__(self, results_dir: Path, run_id: str, resume: bool, force: bool) -> None:
        if not Path(run_id).parts or Path(run_id).anchor or ".." in Path(run_id).parts:
            raise DemotoolsError(
                f"The run id '{run_id}' is no folder name. Use one like 'first-try'."
            )
        self.path = results_dir / run_id
        if resume and not any(self.path.glob(f"*/{CHECKPOINT_NAME}")):
            raise DemotoolsError(
                f"{self.path} holds no checkpoint to resume. Check --run-id and --results-dir, "
                "or start the run without --resume."
            )
        if not (resume or force) and (self._own_files() or any(self.path.glob("*.onnx"))):
            raise DemotoolsError(
                f"{self.path} already holds a run. Pass --force to replace it, choose another "
                "--run-id, or continue it with `train --resume`."
            )

    def behavior_folder(self, behavior: str) -> Path:
        return self.path / folder_name(behavior)

    def _own_files(self) -> list[Path]:
        patterns = [
            CONFIG_NAME,
            CURVE_NAME,
            f"*/{CHECKPOINT_NAME}",
            f"*/{POLICY_NAME}",
            f"*/{BEST_POLICY_NAME}",
            f"*/{REPORT_NAME}",
            "*/events.out.tfevents.*",
        ]
        files = [file for pattern in patterns for file in self.path.glob(pattern)]
        for folder in self.path.glob("*/"):
            files += (numbered := numbered_checkpoints(folder))
            files += filter(Path.is_file, map(checkpoint_model, numbered))
            for model in (model_path(folder), folder / BEST_MODEL_NAME):
                own = model, *(model_for_runtime(model, each) for each in get_args(Runtime))
                files += [path for path in own if path.is_file() and policy_in(folder)]
        return files

    def clear(self) -> None:
        """Remove an earlier run's files, and nothing that the user has put beside them."""
        files = self._own_files()
        for file in files:
            file.unlink()
        for folder in {file.parent for file in files} - {self.path}:
            if not any(folder.iterdir()):
                folder.rmdir()
