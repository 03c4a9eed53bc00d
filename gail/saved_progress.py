"""The progress model outside a run: for the report, and for `eval`'s success rate."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch

from demotools.data.demonstrations import Demonstrations
from demotools.data.loading import Recordings
from demotools.errors import DemotoolsError
from demotools.policy import archive
from demotools.policy.cameras import FrozenCameras, cameras_of
from demotools.policy.io import load_policy_file, policy_from
from demotools.policy.paths import CHECKPOINT_NAME
from demotools.policy.policy import Policy
from demotools.policy.runtime import seeded_torch
from demotools.rollout.arrivals import PlayedArrivals
from demotools.spec import Array, BehaviorSpec
from demotools.training.demo_cache import DemoCache
from gail.progress_model import ProgressModel

_STATE_PREFIX = "signals.by_name.progress.model."
_ROWS_AT_ONCE = 256


def _saved_model(checkpoint: Path) -> tuple[ProgressModel, Policy] | None:
    """None if the run has no such reward."""
    if not checkpoint.is_file() or archive.is_from_mlagents(
        content := archive.read_archive(checkpoint)
    ):
        return None
    with archive.expecting_structure(checkpoint):
        saved = content.get("state", {}).items()
        state = {k.removeprefix(_STATE_PREFIX): v for k, v in saved if k.startswith(_STATE_PREFIX)}
    if not state:
        return None
    with seeded_torch(0):
        policy = policy_from(checkpoint, content).policy
        model = _new_model(policy.encoded_spec)
    try:
        model.load_state_dict(state)
    except RuntimeError:
        raise archive.damaged(checkpoint) from None
    return model, policy


def _new_model(spec: BehaviorSpec) -> ProgressModel:
    return ProgressModel(sum(each.size for each in spec.observation_specs))


@torch.no_grad()
def saved_progress(checkpoint: Path, demos: Demonstrations) -> Array | None:
    """At each step, the progress that a run's reward pays for, if it has such a reward."""
    if not ((saved := _saved_model(checkpoint)) and saved[1].spec.fits(demos.spec)):
        return None
    (model, policy), parts = saved, []
    for rows in np.split(demos.observation_rows, range(_ROWS_AT_ONCE, demos.steps, _ROWS_AT_ONCE)):
        sensors = policy.cameras.encode([np.asarray(each[rows]) for each in demos.observations])
        parts.append(model.step_worth(model.states(list(map(torch.from_numpy, sensors)))).numpy())
    return np.concatenate(parts)


def arrival_judge(
    policies: list[Path], demos: Recordings | None
) -> tuple[BehaviorSpec, Callable[[], PlayedArrivals]] | None:
    """From `demos`, or else from the first of these policies whose run learned from good takes."""
    if demos is None:
        checkpoints = (each.with_name(CHECKPOINT_NAME) for each in policies)
        if not (saved := next(filter(None, map(_saved_model, checkpoints)), None)):
            return None
        return saved[1].spec, partial(PlayedArrivals, saved[0], saved[1].cameras)
    cache = DemoCache(torch.device("cpu"))
    recorded = cache.get(path := cache.add(demos))
    cameras = FrozenCameras(spec := recorded.demos.spec, [])
    with seeded_torch(0):
        if cameras_of(spec) and policies:
            policy = load_policy_file(policies[0], spec).policy
            cameras, recorded = policy.cameras, cache.fitting(path, None, spec := policy.spec)
        if cameras_of(cameras.encoded_spec):
            raise DemotoolsError(
                f"{recorded.label} has a camera, so its good takes are told through a clone's "
                "encoder. Name the run's folder of a clone as the first model."
            )
        recorded.require_sure_goals()
        model, encoded = _new_model(cameras.encoded_spec), recorded.encoded(cameras).as_stored()
        model.fit(encoded, encoded.goals)
    return spec, partial(PlayedArrivals, model, cameras)
