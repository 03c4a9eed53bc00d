"""The function under `demotools clone`."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bc.batches import require_labels
from bc.offline import OfflineCloning
from bc.section import Section, merged, plan_section
from bc.selection import CheckpointSelector
from bc.user_config import behavior_to_clone, demos_in
from demotools.config.loading import ConfigSource, config_label, load_config
from demotools.data.demonstrations import Demonstrations
from demotools.data.loading import Recordings
from demotools.envs.factory import EnvFactory, EnvSource
from demotools.errors import DemotoolsError
from demotools.files import StrPath
from demotools.format.demo_file import ActionLayout
from demotools.policy.registry import EncoderChoice, chosen_encoder
from demotools.policy.runtime import choose_device
from demotools.rl.interfaces import Trainer
from demotools.rollout.api import chosen_seed
from demotools.training.api import prepare_run
from demotools.training.callbacks import Callback
from demotools.training.demo_cache import DemoCache
from demotools.training.run_folder import RunFolder

logger = logging.getLogger("demotools.clone")


def clone(
    path: Recordings | None,
    run_id: str,
    *,
    results_dir: StrPath = "results",
    seed: int | None = None,
    updates: int | None = None,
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
    callbacks: Sequence[Callback] = (),
    encoder: EncoderChoice | None = None,
) -> dict[str, Any]:
    """Learn a policy from .demo files alone. Returns what `train` does, with the "choices" made.

    What is None is chosen from the recordings, unless `config` gives it. `path` may be None if
    `config` names the demos. With `env`, the checkpoint that plays best there is kept.
    """
    RunFolder(Path(results_dir), run_id, False, force)  # Refuses a taken name before any work.
    seed, cache = chosen_seed(seed), DemoCache(choose_device(device))
    label, own_config = "The clone", None
    if config is not None:
        label, own_config = config_label(config), load_config(config)
        for remark in own_config.remarks():
            logger.warning("%s: %s", label, remark)
    name = behavior
    if not (isinstance(path, Demonstrations) or path):
        name, path, layout = demos_in(own_config, label, behavior)
        actions = actions or layout
    demo_path = cache.add(path, actions)
    dataset = cache.get(demo_path, actions)
    require_labels(dataset)
    name, given = behavior_to_clone(own_config, label, name or dataset.demos.behavior or "Behavior")
    flags = _flags(updates, mixture, head, history, chunk, delay, return_weight)
    if encoder is not None:
        flags["policy"]["encoder"] = chosen_encoder(encoder).model_dump()
    given = merged(given, flags)

    selector = None
    if env is not None:
        factory = EnvFactory.of(env, None, env_kwargs).with_flags(unity)
        selector = CheckpointSelector(factory, behavior, seed)
        if spec := selector.spec():
            dataset = cache.fitting(demo_path, actions, spec)

    planned = plan_section(dataset, demo_path, actions, given, seed, label)
    planned.explain()

    def equip(trainer: Trainer) -> None:
        assert isinstance(trainer, OfflineCloning)
        trainer.selector = selector

    settings = load_config({"behaviors": {name: planned.section}})
    run = prepare_run(settings, label, run_id, results_dir, seed, False, force, None, device)
    run.demos, run.on_trainer, run.callbacks = cache, equip, callbacks
    return run.execute(None) | {"choices": planned.reasons}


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
        name: {k: v for k, v in own.items() if v is not None} for name, own in sections.items()
    }
    return flags | ({} if updates is None else {"max_steps": updates})
