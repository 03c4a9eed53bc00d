"""When the environment gets a process of its own, so that it steps while the trainer updates."""

from demotools.config.run import RunConfig
from demotools.envs.factory import EnvFactory

MIN_STEPS = 20_000  # A shorter run gains less than the process costs.


def thread_where_it_pays(config: RunConfig, factory: EnvFactory) -> None:
    """Settles `threaded` where the config leaves it open. Under Unity, the loop does."""
    sections = config.behavior_sections.values()
    # A new lesson or opponent must apply at once, so those runs cannot play ahead.
    may_play_ahead = not (config.environment_parameters or any(each.self_play for each in sections))
    for section in sections:
        if section.threaded is None and factory.is_importable and may_play_ahead:
            section.threaded = True if section.max_steps >= MIN_STEPS else None
