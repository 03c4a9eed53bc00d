"""Finds a trained policy in a run's folder, without importing torch."""

import re
from pathlib import Path

from demotools.errors import DemotoolsError

CHECKPOINT_NAME = "checkpoint.pt"
POLICY_NAME = "policy.pt"
SHIPPED_NAME = "shipped_policy.pt"  # Only where an earlier policy is better than the last.
CLONE_FOLDER = "clone"  # In a behavior's folder, for the clone that RL starts from.


def folder_name(behavior: str) -> str:
    """A behavior's name comes from a file, so it must not be able to choose a path."""
    return re.sub(r"[^\w+\- ]", "_", behavior)[:60].strip() or "Behavior"


def policy_in(folder: Path) -> Path | None:
    """The checkpoint precedes the policy file: a user may have put an earlier one in its place."""
    paths = folder / SHIPPED_NAME, folder / CHECKPOINT_NAME, folder / POLICY_NAME
    # A run that was stopped while it cloned has only that clone.
    is_run = (folder / "configuration.yaml").is_file()
    cloned = () if is_run else (folder / CLONE_FOLDER / CHECKPOINT_NAME,)
    return next(filter(Path.is_file, (*paths, *cloned)), None)


def find_policy(path: Path, behavior: str | None = None) -> Path:
    """`path` is a policy file, a checkpoint, a behavior's folder or a run's folder."""
    if path.is_file():
        return path
    named = behavior is not None and policy_in(path / folder_name(behavior))
    if policy := policy_in(path) or named:
        return policy
    found = list(filter(None, map(policy_in, sorted(path.glob("*/")))))
    # A clone that was made before Unity named its behavior may lie under another name.
    found = [file for file in found if file.parent.parent == path] or found
    if len(found) == 1:
        return found[0]
    if found:
        names = ", ".join(file.relative_to(path).parts[0] for file in found)
        missing = "" if behavior is None else f", and not '{behavior}'"
        raise DemotoolsError(
            f"{path} holds the behaviors {names}{missing}. Name one's folder: {found[0].parent}."
        )
    raise DemotoolsError(f"{path} holds no checkpoint. Name a run's folder, such as results/ID.")


def model_for_runtime(model: Path, runtime: str) -> Path:
    """A folder's name has no dot, so this is never another behavior's model."""
    return model.with_name(f"{model.stem}.{runtime}{model.suffix}")
