"""Compiles Barracuda's importer and CPU worker from a clone of its repository, and runs them."""

import io
import subprocess
import tarfile
from pathlib import Path

import numpy as np

_LEFT_OUT = ("Burst", "Compute", "PixelShader", "Texture", "TestSetLoader", "NNModel", "Backwards")
_NO_COLLECTIONS = "--gc-params=nursery-size=256m"


def output_of(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True)
    assert not done.returncode, (done.stdout + done.stderr).decode()[:3000]
    return done.stdout


class Barracuda:
    def __init__(self, repository, version, folder):
        archive = output_of("git", "-C", repository, "archive", f"refs/tags/{version}", "Barracuda")
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
        runtime = folder / "Barracuda/Runtime"
        sources = [
            path
            for part in ("Core", "ONNX")
            for path in (runtime / part).rglob("*.cs")
            if not any(word in path.name for word in _LEFT_OUT)
        ]
        protobuf = runtime / "Plugins/ProtoBuffer/Google.Protobuf.dll"
        self._program = protobuf.with_name("Runner.exe")
        options = "-unsafe", "-w:0", f"-out:{self._program}", f"-r:{protobuf}"
        output_of("csc", *options, *sources, *Path(__file__).parent.glob("*.cs"))

    def run(self, content, observations, masks, state):
        """Each output as [batch, height, width, channels], and the importer's warnings."""
        Path("model.onnx").write_bytes(content)
        inputs = {"action_masks": masks, "recurrent_in": state}
        for index, rows in enumerate(observations):
            rows = rows / 255 if rows.dtype == np.uint8 else rows
            inputs[f"obs_{index}"] = np.moveaxis(rows, 1, 3) if rows.ndim == 4 else rows
        for name, rows in inputs.items():
            Path(f"{name}.in").write_bytes(rows.astype("<f4").tobytes())
        warnings = output_of(
            "mono", _NO_COLLECTIONS, self._program, "model.onnx", ".", len(masks)
        ).decode()
        outputs = {}
        for path in Path().glob("*.out"):
            shape, *values = path.read_text().splitlines()
            outputs[path.stem] = np.array(values, float).reshape(*map(int, shape.split()))
            path.unlink()
        return outputs, warnings
