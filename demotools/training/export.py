"""The function under `demotools export`, and the export that ends each run."""

import logging
from pathlib import Path
from typing import Any, get_args

from demotools.errors import DemotoolsError
from demotools.files import StrPath, atomic_outputs, require_free
from demotools.policy.io import load_policy_file
from demotools.policy.onnx.export import checked_onnx
from demotools.policy.onnx.inspector import inspector_settings
from demotools.policy.onnx.runtimes import has_graph_per_runtime
from demotools.policy.paths import find_policy, model_for_runtime
from demotools.policy.policy import Policy
from demotools.policy.runtime import seeded_torch
from demotools.spec import Runtime

logger = logging.getLogger(__name__)


def export(
    run: StrPath, output: StrPath, *, runtime: Runtime | None = None, force: bool = False
) -> dict[str, Any]:
    """Write a policy as an .onnx file for Unity.

    Args:
        run: A run's folder, a behavior's folder in it, a policy file or a checkpoint.
        output: The .onnx file to write.
        runtime: "sentis" or "barracuda". By default, the one that it was trained with, or else all.
        force: Replace an existing output.

    Returns:
        The "model", its "checkpoint", its "runtime" and its "inspector" settings. For a sensor of
        rank 2 and no `runtime`, "models" has one more file for each runtime.
    """
    if runtime not in (None, *get_args(Runtime)):
        raise DemotoolsError(f"runtime is 'sentis' or 'barracuda', not '{runtime}'.")
    source, output = find_policy(Path(run)), Path(output)
    require_free([output], [source], force)
    with seeded_torch(0):
        saved = load_policy_file(source)
        if not runtime:
            require_free(list(_variants(saved.policy, output).values()), [source], force)
        written = write_models(saved.policy, saved.behavior, str(source), output, runtime)
    return written | {"checkpoint": str(source)}


def _variants(policy: Policy, path: Path) -> dict[Runtime, Path]:
    runtimes = get_args(Runtime) if has_graph_per_runtime(policy.spec) else ()
    return {runtime: model_for_runtime(path, runtime) for runtime in runtimes}


def write_models(
    policy: Policy, behavior: str, label: str, path: Path, runtime: Runtime | None = None
) -> dict[str, Any]:
    """Takes and returns what `export` does. `label` names the policy in errors."""
    variants = {} if runtime else _variants(policy, path)
    content = checked_onnx(policy, label, runtime or policy.unity_runtime)
    with atomic_outputs() as scratch_for:
        scratch_for(path).write_bytes(content)
        for each, variant in variants.items():
            scratch_for(variant).write_bytes(checked_onnx(policy, label, each))
    written = {
        "model": str(path),
        "runtime": runtime or policy.unity_runtime,
        "inspector": inspector_settings(policy, behavior, content),
    }
    models = {each: str(variant) for each, variant in variants.items()}
    return written | ({"models": models} if models else {})


def is_exportable(policy: Policy, label: str) -> bool:
    """Warns at a run's start of what would otherwise come out at its end."""
    try:
        checked_onnx(policy, label)
    except DemotoolsError as error:
        logger.warning("%s This run will save checkpoints, but no .onnx file.", error)
        return False
    return True
