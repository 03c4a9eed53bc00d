"""Updates that need no environment, made before there is a run to log them."""

import numpy as np

from demotools.config.behavior import BehaviorSettings
from demotools.config.run import RunConfig
from demotools.errors import Stopped
from demotools.interrupts import stop_event
from demotools.policy.encoders.vision import ImageTooSmallError
from demotools.policy.precision import flushing_denormals
from demotools.progress import progress_bar
from demotools.rl.interfaces import Trainer
from demotools.training.builder import build_trainer
from demotools.training.demo_cache import DemoCache


def train_offline(trainer: Trainer) -> None:
    with progress_bar("Cloning", trainer.offline_updates_left, "update") as bar:
        while trainer.offline_updates_left:
            if stop_event().is_set():
                raise Stopped
            with flushing_denormals():
                trainer.update_offline()
            bar.update()


def pretrain_ahead(
    config: RunConfig, demos: DemoCache, rng: np.random.Generator
) -> list[tuple[BehaviorSettings, Trainer]]:
    """For the recordings' own sensors. The Editor would be frozen while it waits for this."""
    options, sections = config.checkpoint_settings, list(config.behavior_sections.values())
    # Of several sections, the scene may use any, and cloning for the others would be wasted.
    if options.resume or options.initialize_from or options.inference or len(sections) > 1:
        return []
    (settings,) = sections
    cloning = settings.behavioral_cloning
    if not cloning or settings.init_path or settings.trainer_type == "bc":
        return []
    spec = demos.get(cloning.demo_path, settings.demo_actions).demos.spec
    try:
        trainer = build_trainer(settings, spec, demos, rng)
    except ImageTooSmallError:  # It comes again once the behavior's name is known.
        return []
    train_offline(trainer)
    return [(settings, trainer)]
