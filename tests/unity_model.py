"""A small model of how the ML-Agents package was seen to feed an ONNX policy.

It keeps input tensors between runs, runs the model once more for an agent that has ended, and
keeps the state that this run gives.
"""

import numpy as np
import onnxruntime


class ModelRunner:
    def __init__(self, content, runtime):
        self._session, self._runtime = onnxruntime.InferenceSession(content), runtime
        self._shapes = {each.name: each.shape[1:] for each in self._session.get_inputs()}
        self._tensors, self._states = {}, {}

    def decide(self, requests):
        """Each is (agent, sensors, mask), with None as the sensors of an agent that has ended."""
        for name, shape in self._shapes.items():
            if len(self._tensors.get(name, ())) != len(requests):
                self._tensors[name] = np.zeros((len(requests), *shape), "f4")
        for row, (agent, sensors, mask) in enumerate(requests):
            if sensors is None:
                self._states.pop(agent, None)
            for name, tensor in self._tensors.items():
                if name == "recurrent_in":
                    tensor[row] = self._states.get(agent, 0)
                elif name == "action_masks":
                    tensor[row] = mask
                elif sensors is not None:
                    self._write(tensor[row], sensors[int(name.removeprefix("obs_"))])
                elif self._runtime == "barracuda" or tensor.ndim == 4:
                    tensor[row] = 0
        names = [each.name for each in self._session.get_outputs()]
        outputs = dict(zip(names, self._session.run(None, self._tensors), strict=True))
        for row, (agent, *_) in enumerate(requests):
            if "recurrent_out" in outputs:
                self._states[agent] = outputs["recurrent_out"][row]
        kinds = (f"deterministic_{kind}_actions" for kind in ("continuous", "discrete"))
        return np.hstack([outputs[kind] for kind in kinds if kind in outputs])

    def _write(self, target, values):
        values = values / 255 if values.dtype == np.uint8 else values
        is_transposed = self._runtime == "barracuda" and target.ndim == 2
        (target.T if is_transposed else target).flat = values.ravel()
