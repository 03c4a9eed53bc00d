"""The checkpoint format: tensors and plain values, read without running any code from the file."""

import math
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from demotools.config.behavior import NetworkSettings
from demotools.errors import DemotoolsError
from demotools.files import atomic_output
from demotools.policy.policy import Architecture, Policy
from demotools.rl.interfaces import Trainer
from demotools.spec import ActionSpec, BehaviorSpec, ObservationSpec

FORMAT = "demotools checkpoint"
VERSION = 1

_UNSAVED_VALUES = 2**24  # Room for the tables that a policy derives from its spec.


def save_checkpoint(path: Path, behavior: str, trainer: Trainer, extras: dict[str, Any]) -> None:
    if not all(parameter.isfinite().all() for parameter in trainer.policy.parameters()):
        raise DemotoolsError(
            f"Training of '{behavior}' diverged: its weights are no longer finite, so they were "
            "not saved. Lower the learning rate, or set `normalize: true`."
        )
    architecture = trainer.policy.architecture
    content = {
        "format": FORMAT,
        "version": VERSION,
        "behavior": behavior,
        "trainer_type": trainer.context.settings.trainer_type,
        "spec": asdict(trainer.policy.spec),
        "architecture": asdict(architecture) | {"network": architecture.network.model_dump()},
        "state": dict(trainer.state_dict()),
        "extras": extras,
        "numpy_rng": trainer.context.rng.bit_generator.state,
        "torch_rng": torch.get_rng_state(),
    }
    with atomic_output(path) as scratch, scratch.open("wb") as file:
        try:
            torch.save(content, file)
        except RuntimeError as error:  # What torch makes of a failed write.
            raise OSError("the write failed") from error


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    trainer_type: str
    spec: BehaviorSpec
    architecture: Architecture
    steps: int
    extras: dict[str, Any]  # Curves, lessons and self-play.
    _content: dict[str, Any]

    @staticmethod
    def read(path: Path) -> "Checkpoint":
        with _reading(path):
            with zipfile.ZipFile(path) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > path.stat().st_size:
                    raise ValueError("checkpoints are not compressed")
            with warnings.catch_warnings(action="ignore"):
                content = torch.load(path, map_location="cpu", weights_only=True)
            if content["format"] != FORMAT:
                raise ValueError("another format")
            if content["version"] > VERSION:
                raise DemotoolsError(
                    f"{path} has checkpoint format {content['version']}, and this demotools reads "
                    f"up to {VERSION}. Upgrade demotools."
                )
            sensors = tuple(
                ObservationSpec(**each) for each in content["spec"]["observation_specs"]
            )
            spec = BehaviorSpec(sensors, ActionSpec(**content["spec"]["action_spec"]))
            network = NetworkSettings.model_validate(content["architecture"]["network"])
            architecture = Architecture(**content["architecture"] | {"network": network})
            steps, extras = int(content["state"]["_extra_state"]["steps"]), dict(content["extras"])
            kind = content["trainer_type"]
            return Checkpoint(path, kind, spec, architecture, steps, extras, content)

    def policy(self) -> Policy:
        with _reading(self.path):
            state = self._content["state"]
            weights = {
                name.removeprefix("policy."): state[name]
                for name in state
                if name.startswith("policy.")
            }
            with _SizeLimit(self.path.stat().st_size):
                policy = Policy(self.spec, self.architecture)
            policy.load_state_dict(weights)
        return policy

    def restore(self, trainer: Trainer) -> None:
        """Put all saved state back into a trainer of the same config."""
        try:
            trainer.load_state_dict(self._content["state"])
        except RuntimeError:
            raise DemotoolsError(
                f"{self.path} was trained with other reward signals, cloning or network sizes "
                "than this config has. Resume with the run's own configuration.yaml, or start a "
                "new run from its policy with --initialize-from."
            ) from None
        with _reading(self.path):
            trainer.context.rng.bit_generator.state = self._content["numpy_rng"]
            torch.set_rng_state(self._content["torch_rng"])


class _SizeLimit(TorchFunctionMode):
    """A small file must not make us build a huge network. Weights start as `torch.empty`."""

    def __init__(self, file_size: int) -> None:
        super().__init__()
        self._values_left = file_size

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function in (torch.empty, torch.zeros):
            self._values_left -= math.prod(args[0] if isinstance(args[0], tuple) else args)
            if self._values_left < -_UNSAVED_VALUES:
                raise ValueError("the declared network is larger than the file")
        return function(*args, **kwargs or {})


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except DemotoolsError:
        raise
    except (FileNotFoundError, PermissionError) as error:
        raise DemotoolsError(f"{path} cannot be read: {error.strerror}.") from None
    except Exception as error:
        raise DemotoolsError(
            f"{path} is damaged, or is no demotools checkpoint (ML-Agents' own .pt files are "
            "not). Name a run's folder, or one of the numbered checkpoints in it."
        ) from error
