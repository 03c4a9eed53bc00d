"""What a run of `mlagents-learn` leaves to resume from."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import (
    BaseModel,
    ConfigDict,
    FiniteFloat,
    NonNegativeInt,
    TypeAdapter,
    ValidationError,
)

from demotools.errors import DemotoolsError
from demotools.files import atomic_output
from demotools.policy import archive
from demotools.training.run_files import STATUS_PATH


class Status(BaseModel):
    """Of a behavior, or of an environment parameter."""

    model_config = ConfigDict(extra="allow")

    checkpoints: list[dict[str, Any]] = []
    elo: FiniteFloat | None = None
    lesson_num: NonNegativeInt | None = None


@dataclass(frozen=True)
class MLAgentsCheckpoint:
    """Its policy goes on. Its critics and optimizers are of other shapes than ours, and do not."""

    path: Path
    steps: int
    extras: dict[str, Any]

    @staticmethod
    def of(path: Path, content: dict[str, Any]) -> "MLAgentsCheckpoint":
        with archive.expecting_structure(path):
            (counter,) = content["global_step"].values()
            steps = max(int(counter), 0)
        status = read_status(path.parent.parent / STATUS_PATH)
        lessons = {name: entry.lesson_num for name, entry in status.items() if entry.lesson_num}
        elo = status.get(path.parent.name, Status()).elo
        return MLAgentsCheckpoint(path, steps, {"lessons": lessons, "elo": elo})

    def keep_a_copy(self) -> None:
        """Under ML-Agents' own name for it, since our checkpoint will take its place."""
        copy = self.path.with_name(f"{self.path.parent.name}-{self.steps}.pt")
        if not copy.exists():
            with atomic_output(copy) as scratch:
                shutil.copyfile(self.path, scratch)


def read_status(path: Path) -> dict[str, Status]:
    try:
        return TypeAdapter(dict[str, Status]).validate_json(path.read_bytes())
    except FileNotFoundError:
        return {}
    except ValidationError:
        raise DemotoolsError(
            f"{path} is damaged. Correct it, or remove it to resume without lessons and Elo."
        ) from None
