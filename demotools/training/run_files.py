"""The files of a run: their names, and which of those in a folder a run has written."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import get_args

from demotools.config.loading import load_config
from demotools.config.run import RunConfig
from demotools.errors import DemotoolsError
from demotools.policy.archive import read_archive
from demotools.policy.paths import (
    CHECKPOINT_NAME,
    CLONE_FOLDER,
    POLICY_NAME,
    SHIPPED_NAME,
    folder_name,
    model_for_runtime,
    policy_in,
)
from demotools.spec import Runtime

CONFIG_NAME = "configuration.yaml"
CURVE_NAME = "learning_curve.png"
REPORT_NAME = "report.json"
BEST_POLICY_NAME, BEST_MODEL_NAME = "best_policy.pt", "best_policy.onnx"
EVENTS_PREFIX = "events.out.tfevents."
STATUS_PATH = Path("run_logs", "training_status.json")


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


def saved_config(run: Path) -> RunConfig | None:
    with suppress(DemotoolsError):
        return load_config(run / CONFIG_NAME)
    return None


def files_of_run(run: Path, behaviors: Collection[str]) -> set[Path]:
    """The files of the run in this folder, and those that a run of `behaviors` would write.

    A subfolder counts only under its behavior's name, so a user's copy of one is no part of a run.
    """
    config = saved_config(run)
    names = set(map(folder_name, [*behaviors, *(config.behaviors if config else ())]))
    files = [run / CONFIG_NAME, run / CURVE_NAME, run / STATUS_PATH]
    for folder in run.glob("*/"):
        if folder.name in names or _holds_its_namesake(folder):
            files += [*_files_of_training(folder), *_files_of_training(folder / CLONE_FOLDER)]
    return set(filter(Path.is_file, files))


def _holds_its_namesake(folder: Path) -> bool:
    with suppress(DemotoolsError, KeyError):
        path = folder / POLICY_NAME
        content = read_archive(path if path.is_file() else policy_in(folder) or path)
        return folder_name(str(content.get("policy", content)["behavior"])) == folder.name
    return False


def _files_of_training(folder: Path) -> Iterator[Path]:
    yield from (
        folder / name
        for name in (CHECKPOINT_NAME, POLICY_NAME, BEST_POLICY_NAME, SHIPPED_NAME, REPORT_NAME)
    )
    yield from folder.glob(f"{EVENTS_PREFIX}*")
    for checkpoint in numbered_checkpoints(folder):
        yield from (checkpoint, checkpoint_model(checkpoint))
    for model in (model_path(folder), folder / BEST_MODEL_NAME) if policy_in(folder) else ():
        yield from (model, *(model_for_runtime(model, runtime) for runtime in get_args(Runtime)))


def holds_trained_policy(files: Collection[Path]) -> bool:
    """False only if that is certain."""
    checkpoints = [path for path in files if path.name == CHECKPOINT_NAME]
    with suppress(DemotoolsError, KeyError):
        for path in checkpoints:
            counters = read_archive(path)["state"]["_extra_state"]
            if counters.get("updates", counters["steps"]) or counters["is_pretrained"]:
                return True
        return not checkpoints and any(path.suffix in (".pt", ".onnx") for path in files)
    return True
