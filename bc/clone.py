"""The function under `demotools clone`."""

import logging
import math
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import Any

from bc.arena import Arena, open_arena, spec_of
from bc.batches import require_labels
from bc.budget import TimeBudget
from bc.choosing import ClonePlanner, Section
from bc.selection import CheckpointSelector
from bc.tournament import Choice, choose_by_playing
from bc.user_config import behavior_to_clone, demos_in, load_clone_config
from demotools.config.behavior import BehaviorSettings
from demotools.config.loading import ConfigSource, config_label
from demotools.config.run import RunConfig
from demotools.config.values import merged
from demotools.data.demonstrations import Demonstrations
from demotools.data.loading import Recordings
from demotools.data.validation import warn_unless_ready
from demotools.envs.factory import EnvFactory, EnvSource
from demotools.errors import DemotoolsError, Stopped
from demotools.files import StrPath
from demotools.format.demo_file import ActionLayout
from demotools.interrupts import stop_requests
from demotools.policy.precision import mixed_precision
from demotools.policy.registry import EncoderChoice, chosen_encoder
from demotools.policy.runtime import choose_device
from demotools.rl.demonstrations import DemoDataset
from demotools.rollout.api import chosen_seed
from demotools.training.callbacks.progress import ProgressCallback
from demotools.training.demo_cache import DemoCache
from demotools.training.run import Run
from demotools.training.run_folder import RunFolder
from demotools.training.stages import clone_in_stages, save_unfinished_clone

logger = logging.getLogger("demotools.clone")

_WINNER_SHARE = 0.7  # Of the time that is left. Its checkpoints have yet to play.


def clone(
    path: Recordings | None,
    run_id: str,
    *,
    results_dir: StrPath = "results",
    seed: int | None = None,
    updates: int | None = None,
    minutes: float | None = None,
    mixture: int | None = None,
    head: str | None = None,
    history: int | None = None,
    chunk: int | None = None,
    delay: int | None = None,
    return_weight: float | None = None,
    config: ConfigSource | None = None,
    env: EnvSource | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    unity: Mapping[str, Any] | None = None,
    behavior: str | None = None,
    actions: ActionLayout | None = None,
    force: bool = False,
    device: str | None = None,
    callbacks: Sequence[ProgressCallback] = (),
    encoder: EncoderChoice | None = None,
) -> dict[str, Any]:
    """Learn a policy from recordings alone. Settings that are None are chosen from the recordings.

    Args:
        path: Recordings as `load` takes them, or None if `config` names them.
        run_id: The name of the run's folder.
        results_dir: The folder that holds the runs.
        seed: By default, a new one is drawn.
        updates: The number of gradient updates.
        minutes: In place of `updates`, about how long the whole call may take.
        mixture: The number of Gaussians for the continuous actions.
        head: The action head: "gaussian", "mixture", "keys", "chunks" or a registered one.
        history: The number of earlier observations that the policy sees.
        chunk: The number of steps for which the head "chunks" follows one plan.
        delay: Learn the action that came this many steps after each observation.
        return_weight: How much more the episodes with higher returns count. 0 weighs all alike.
        config: A training config, whose network the clone takes.
        env: An environment, in which several kinds of clone play, so that the best is kept.
        env_kwargs: Arguments for the environment.
        unity: Unity's flags, such as {"no_graphics": True}.
        behavior: The one to clone, if the config or the environment has several.
        actions: Which record of a .demo file holds an observation's action: "next" or "same".
        force: Replace an earlier run with this id.
        device: "cpu", "cuda", "cuda:N" or "auto".
        callbacks: Functions that get a `Progress` at each summary.
        encoder: A subclass of `ObservationEncoder`, or what `policy.encoder` takes.

    Returns:
        What `train` returns, and under "choices" a sentence for each setting that was chosen.
    """
    began = time.monotonic()
    if minutes is not None and (updates is not None or not 0 < minutes < math.inf):
        raise DemotoolsError("Give either updates, or a number of minutes above 0.")
    with RunFolder(results_dir, run_id, force=force).locked() as folder:
        seed, cache = chosen_seed(seed), DemoCache(choose_device(device))
        label, user_config = "The clone", None
        has_path = isinstance(path, Demonstrations) or bool(path)
        if config is not None:
            label, user_config = config_label(config), load_clone_config(config, has_path)
            for remark in user_config.remarks():
                logger.warning("%s: %s", label, remark)
        name = behavior
        if path is None or not has_path:
            name, path, layout = demos_in(user_config, label, behavior)
            actions = actions or layout
        demo_path = cache.add(path, actions)
        dataset = cache.get(demo_path, actions)
        require_labels(dataset)
        warn_unless_ready(path, actions)
        name = name or dataset.demos.behavior or "Behavior"
        name, given = behavior_to_clone(user_config, label, name)
        # A clone's own config is only written again. Any other would be lost.
        if isinstance(config, str | PathLike) and "max_steps" not in given:
            folder.require_kept([Path(config)], name)
        flags = _flags(updates, mixture, head, history, chunk, delay, return_weight)
        if encoder is not None:
            flags["policy"]["encoder"] = chosen_encoder(encoder).model_dump()

        given, budget = merged(given, flags), TimeBudget(minutes, began)
        if minutes:
            given.pop("max_steps", None)
        may_use_bfloat16 = not user_config or user_config.torch_settings.bfloat16
        with ExitStack() as at_end, mixed_precision(may_use_bfloat16):
            arena = None
            if env is not None:
                factory = EnvFactory.of(env, None, env_kwargs).with_flags(unity)
                if spec := spec_of(factory, behavior, seed):
                    dataset = cache.fitting(demo_path, actions, spec)
                arena = at_end.enter_context(
                    open_arena(factory, behavior, dataset, seed, given.get("max_steps"), minutes)
                )
            with stop_requests() as stop:
                try:
                    planner = ClonePlanner(
                        dataset, demo_path, actions, given, seed, label, budget.encoder_deadline
                    )
                    plan, table, candidate = _choose(planner, dataset, arena, seed, budget)
                except Stopped:
                    return stopped_before_cloning(folder)
            settings = clone_config(name, plan.settings, results_dir, run_id, seed)
            settings.torch_settings.device = device
            settings.torch_settings.bfloat16 = may_use_bfloat16
            selectors = [CheckpointSelector(arena, seed, table)] if arena else []
            run = Run(settings, label, folder, cache, callbacks, selectors)
            if not stop.is_set():
                return clone_in_stages(run, plan.cameras) | {"choices": plan.reasons}
            if not candidate:
                return stopped_before_cloning(folder)
            logger.info(f"The clone is a candidate that has had {candidate.version:,} updates.")
            return save_unfinished_clone(run, candidate.policy()) | {"choices": plan.reasons}


def _choose(
    planner: ClonePlanner, demos: DemoDataset, arena: Arena | None, seed: int, budget: TimeBudget
) -> Choice:
    if arena is None:
        return Choice(budget.fitted(planner.plan(), demos, seed).explained())
    choice = choose_by_playing(planner, demos, arena, seed, budget)
    return choice._replace(plan=budget.fitted(choice.plan, demos, seed, _WINNER_SHARE).explained())


def stopped_before_cloning(folder: RunFolder) -> dict[str, Any]:
    nothing = {"saved": False, "interrupted": True, "behaviors": {}, "choices": []}
    return {"folder": str(folder.path), **nothing}


def clone_config(
    name: str, settings: BehaviorSettings, results_dir: StrPath, run_id: str, seed: int
) -> RunConfig:
    config = RunConfig.model_construct(behaviors={name: settings})
    config.checkpoint_settings.results_dir = str(results_dir)
    config.checkpoint_settings.run_id, config.env_settings.seed = run_id, seed
    return config


def _flags(
    updates: int | None,
    mixture: int | None,
    head: str | None,
    history: int | None,
    chunk: int | None,
    delay: int | None,
    return_weight: float | None,
) -> Section:
    """As a behavior's section, with only what was given."""
    if chunk is not None and (head or "chunks") != "chunks":
        raise DemotoolsError(f"chunk belongs to the head `chunks`, and not to `{head}`.")
    action_head: Section | None = {"type": head} if head else None
    if chunk is not None:
        action_head = {"type": "chunks", "n_action_steps": chunk, "horizon": max(2 * chunk, 4)}
    if head == "mixture" and mixture:
        action_head, mixture = {"type": head, "components": mixture}, None
    sections: dict[str, Section] = {
        "policy": {"action_head": action_head, "history": history},
        "hyperparameters": {
            "mixture": mixture,
            "action_delay": delay,
            "return_weight": return_weight,
        },
    }
    flags: Section = {
        name: {k: v for k, v in keys.items() if v is not None} for name, keys in sections.items()
    }
    return flags | ({} if updates is None else {"max_steps": updates})
