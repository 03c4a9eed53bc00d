"""Advice for a file that was given where another kind belongs."""

from pathlib import Path

_MODEL = "`demotools eval`, `export` and `train --initialize-from` take it"
_DATASET = "a dataset of another format", "`demotools convert` makes a .demo file of it"
_CONFIG = "a config", "`demotools train` takes it"
_KINDS = {
    ".demo": ("a recording", "`demotools inspect`, `clone` and `train --demos` take it"),
    ".onnx": ("a model", _MODEL),
    ".pt": ("a checkpoint or a policy file", _MODEL),
    **dict.fromkeys([".yaml", ".yml"], _CONFIG),
    **dict.fromkeys([".npz", ".hdf5", ".h5", ".csv", ".zarr"], _DATASET),
}


def other_kind(path: Path, wanted: str) -> str | None:
    """What to say if its extension is that of something other than `wanted`, as in "a config"."""
    kind, advice = _KINDS.get(path.suffix.lower(), (wanted, ""))
    return None if kind == wanted else f"{path} is {kind}, and not {wanted}. {advice}."
