"""The function under `demotools export`, and the export that ends each run."""

import logging
from pathlib import Path
from typing import Any

from demotools.errors import DemotoolsError
from demotools.files import StrPath, atomic_output, require_free
from demotools.policy.policy import Policy
from demotools.policy.runtime import seeded_torch
from demotools.training.checkpoint import Checkpoint
from demotools.training.run_folder import find_checkpoint

logger = logging.getLogger(__name__)


def export(run: StrPath, output: StrPath, *, force: bool = False) -> dict[str, Any]:
    """Write a policy as an .onnx file for Unity. Returns the "model" and its "checkpoint".

    `run` is a run's folder, a behavior's folder in it, or a checkpoint.
    """
    source, output = find_checkpoint(Path(run)), Path(output)
    require_free([output], [source], force)
    with seeded_torch(0):
        write_model(Checkpoint.read(source).policy(), str(source), output)
    return {"model": str(output), "checkpoint": str(source)}


def write_model(policy: Policy, label: str, path: Path) -> None:
    content = _onnx(policy, label)
    with atomic_output(path) as scratch:
        scratch.write_bytes(content)


def try_export(policy: Policy, label: str) -> bool:
    """Say at a run's start what would otherwise come out at its end."""
    try:
        _onnx(policy, label)
    except DemotoolsError as error:
        logger.warning("%s This run will save checkpoints, but no .onnx file.", error)
        return False
    return True


def _onnx(policy: Policy, label: str) -> bytes:
    try:
        from demotools.policy.onnx.export import checked_onnx  # Training works without it.
    except ImportError as error:
        raise DemotoolsError(
            f"{label} cannot be exported: {error}. Reinstall onnx and onnxruntime."
        ) from error
    return checked_onnx(policy, label)
