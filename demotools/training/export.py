"""The function under `demotools export`, and the export that ends each run."""

import logging
from pathlib import Path
from typing import Any, get_args

from demotools.errors import DemotoolsError
from demotools.files import StrPath, atomic_output, require_free
from demotools.policy.io import load_policy_file
from demotools.policy.onnx.export import checked_onnx
from demotools.policy.onnx.runtimes import needs_two_graphs
from demotools.policy.paths import find_policy, model_for_runtime
from demotools.policy.policy import Policy
from demotools.policy.runtime import seeded_torch
from demotools.spec import Runtime

logger = logging.getLogger(__name__)


def export(
    run: StrPath, output: StrPath, *, runtime: Runtime | None = None, force: bool = False
) -> dict[str, Any]:
    """Write a policy as an .onnx file for Unity. Returns the "model" and its "checkpoint".

    `run` is a run's folder, a behavior's folder in it, a policy file or a checkpoint. Where
    "sentis" and "barracuda" need different graphs and `runtime` names neither, both are written
    too, and returned as "models".
    """
    if runtime not in (None, *get_args(Runtime)):
        raise DemotoolsError(f"runtime is 'sentis' or 'barracuda', not '{runtime}'.")
    source, output = find_policy(Path(run)), Path(output)
    require_free([output], [source], force)
    with seeded_torch(0):
        policy = load_policy_file(source).policy
        if runtime:
            write_model(policy, str(source), output, runtime)
            return {"model": str(output), "checkpoint": str(source)}
        require_free(list(_variants(policy, output).values()), [source], force)
        return write_models(policy, str(source), output) | {"checkpoint": str(source)}


def _variants(policy: Policy, path: Path) -> dict[Runtime, Path]:
    runtimes = get_args(Runtime) if needs_two_graphs(policy.spec) else ()
    return {runtime: model_for_runtime(path, runtime) for runtime in runtimes}


def write_models(policy: Policy, label: str, path: Path) -> dict[str, Any]:
    """Returns the "model", and where runtimes differ, both "models" and any known "runtime"."""
    write_model(policy, label, path)
    for runtime, own in (variants := _variants(policy, path)).items():
        write_model(policy, label, own, runtime)
    both = {"models": {r: str(own) for r, own in variants.items()}, "runtime": policy.unity_runtime}
    return {"model": str(path)} | (both if variants else {})


def write_model(policy: Policy, label: str, path: Path, runtime: Runtime | None = None) -> None:
    content = checked_onnx(policy, label, runtime or policy.unity_runtime or "sentis")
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
