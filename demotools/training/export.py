"""The function under `demotools export`, and the export that ends each run."""

import logging
from pathlib import Path
from typing import Any

from demotools.errors import DemotoolsError
from demotools.files import StrPath, atomic_output, require_free
from demotools.policy.io import load_policy_file
from demotools.policy.onnx.export import checked_onnx
from demotools.policy.paths import find_policy
from demotools.policy.policy import Policy
from demotools.policy.runtime import seeded_torch

logger = logging.getLogger(__name__)


def export(run: StrPath, output: StrPath, *, force: bool = False) -> dict[str, Any]:
    """Write a policy as an .onnx file for Unity. Returns the "model" and its "checkpoint".

    `run` is a run's folder, a behavior's folder in it, a policy file or a checkpoint.
    """
    source, output = find_policy(Path(run)), Path(output)
    require_free([output], [source], force)
    with seeded_torch(0):
        write_model(load_policy_file(source).policy, str(source), output)
    return {"model": str(output), "checkpoint": str(source)}


def write_model(policy: Policy, label: str, path: Path) -> None:
    content = checked_onnx(policy, label)
    with atomic_output(path) as scratch:
        scratch.write_bytes(content)


def is_exportable(policy: Policy, label: str) -> bool:
    """Warns at a run's start of what would otherwise come out at its end."""
    try:
        checked_onnx(policy, label)
    except DemotoolsError as error:
        logger.warning("%s This run will save checkpoints, but no .onnx file.", error)
        return False
    return True
