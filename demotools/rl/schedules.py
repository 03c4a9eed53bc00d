"""Values that change over a run."""


def scheduled(schedule: str, first: float, final: float, step: int, last_step: int) -> float:
    """Linear schedules fall from `first` to `final`, and never rise."""
    if schedule == "constant":
        return first
    return first + (min(final, first) - first) * min(step / max(last_step, 1), 1)
