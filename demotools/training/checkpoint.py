"""A checkpoint: the content of a policy file, and apart from it all that resuming needs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from demotools.errors import DemotoolsError
from demotools.policy import archive
from demotools.policy.io import SavedPolicy, policy_content, policy_from
from demotools.policy.paths import CHECKPOINT_NAME, POLICY_NAME
from demotools.policy.policy import Policy
from demotools.rl.interfaces import Trainer
from demotools.training.migration import resume_state_of_checkpoint_1, state_of_checkpoint_2
from demotools.training.mlagents_run import MLAgentsCheckpoint

_POLICY_PREFIX = "policy."


def require_finite_weights(behavior: str, policy: Policy) -> None:
    if not all(parameter.isfinite().all() for parameter in policy.parameters()):
        raise DemotoolsError(
            f"Training of '{behavior}' diverged: its weights are no longer finite, so they were "
            "not saved. Lower the learning rate, or set `normalize: true`."
        )


def save_checkpoint(folder: Path, behavior: str, trainer: Trainer, extras: dict[str, Any]) -> None:
    """Write the checkpoint, and the policy file beside it."""
    policy = policy_content(trainer.policy, behavior, trainer.context.settings.trainer_type)
    state = trainer.state_dict()
    content = {
        "policy": policy,
        "state": {name: state[name] for name in state if not name.startswith(_POLICY_PREFIX)},
        "extras": extras,
        "numpy_rng": trainer.context.rng.bit_generator.state,
        "torch_rng": torch.get_rng_state(),
    }
    checkpoint = archive.with_header(archive.CHECKPOINT_FORMAT, content)
    archive.write_archive(folder / CHECKPOINT_NAME, checkpoint)
    archive.write_archive(folder / POLICY_NAME, policy)


@dataclass(frozen=True)
class Checkpoint:
    saved: SavedPolicy
    steps: int
    extras: dict[str, Any]  # Curves, lessons and self-play.
    _content: dict[str, Any]

    @staticmethod
    def read(path: Path) -> "Checkpoint | MLAgentsCheckpoint":
        if archive.is_from_mlagents(content := archive.read_archive(path)):
            return MLAgentsCheckpoint.of(path, content)
        if content["format"] == archive.POLICY_FORMAT:
            raise DemotoolsError(
                f"{path} is a policy file, which has no state to resume. Start a new run from it "
                "with --initialize-from."
            )
        with torch.random.fork_rng(devices=[]):
            saved = policy_from(path, content)
        with archive.expecting_structure(path):
            if content["version"] == 1:
                content = content | resume_state_of_checkpoint_1(content)
            if content["version"] <= 2:
                content = content | {"state": state_of_checkpoint_2(content["state"], saved.policy)}
            steps = int(content["state"]["_extra_state"]["steps"])
            return Checkpoint(saved, steps, dict(content["extras"]), content)

    def restore(self, trainer: Trainer) -> None:
        """Put the resume state into a trainer of the same config, which has the saved policy."""
        path, weights = self.saved.path, trainer.policy.state_dict(prefix=_POLICY_PREFIX)
        with archive.expecting_structure(path):
            try:
                trainer.load_state_dict(self._content["state"] | weights)
                is_restored = True
            except RuntimeError:
                is_restored = False
            trainer.context.rng.bit_generator.state = self._content["numpy_rng"]
            torch.set_rng_state(self._content["torch_rng"])
        if not is_restored:
            raise DemotoolsError(
                f"{path} was trained with other reward signals, cloning or network sizes than "
                "this config has. Resume with the run's own configuration.yaml, or start a new "
                "run from its policy with --initialize-from."
            )
