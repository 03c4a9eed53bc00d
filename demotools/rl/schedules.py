"""Values that change over a run."""

from demotools.config.trainers import PPOSettings, ResidualSettings, SACSettings


def scheduled(schedule: str, first: float, final: float, step: int, last_step: int) -> float:
    """Linear schedules fall from `first` to `final`, and never rise."""
    if schedule == "constant":
        return first
    return first + (min(final, first) - first) * min(step / max(last_step, 1), 1)


def learning_rate(
    settings: PPOSettings | SACSettings | ResidualSettings, step: int, last_step: int
) -> float:
    ends = settings.learning_rate, settings.final_learning_rate
    return scheduled(settings.learning_rate_schedule, *ends, step, last_step)


def quadratic_decay(step: int, last_step: float) -> float:
    """From 1 at step 0, to 0 at `last_step` and after it."""
    return (1 - min(max(step / last_step, 0), 1)) ** 2
