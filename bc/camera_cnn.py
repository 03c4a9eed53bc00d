"""Trains a CNN for each camera to predict the next actions, beside all that is known without it."""

import math
import time
from collections.abc import Iterator, Sequence
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn

from bc.analysis import ActionAnalysis
from bc.augmentation import shifted
from bc.validation import has_stalled, held_out_steps
from demotools.config.networks import VisualEncoder
from demotools.policy.cameras import CNN_FEATURES, FrozenCameras, pooled, pooled_shape
from demotools.policy.encoders.vision import image_encoder
from demotools.policy.layers import MLP, evaluating, linear
from demotools.policy.normalizer import NORMALIZED_LIMIT
from demotools.policy.precision import flushing_denormals, mixed_precision
from demotools.rl.demonstrations import DemoDataset
from demotools.rl.optimizer import Optimizer
from demotools.spec import Array
from demotools.training.training import offline_updates

_BATCH_SIZE, _LEARNING_RATE, _WEIGHT_DECAY, _UNITS, _SHIFT = 64, 1e-3, 0.05, 256, 0.05
_OFFSETS = (0, 2, 4, 7)  # Of the actions that are predicted, in steps.
_HELD_OUT, _MAX_HELD_OUT_FRAMES = 0.15, 2000
_EPOCHS, _UPDATES = 40, (1000, 8000)
_CHECKS_EVERY, _PATIENCE = 200, 4
_POOL_BYTES, _EPOCHS_PER_POOL = 2**28, 4


class CnnTrial:
    def __init__(
        self,
        demos: DemoDataset,
        cameras: FrozenCameras,
        kinds: Sequence[VisualEncoder | None],
        rng: np.random.Generator,
    ) -> None:
        """`cameras` have no CNN yet, and `kinds` names the one for each."""
        self._demos, self._cameras, self._kinds, self._rng = demos, cameras, kinds, rng
        shapes = demos.demos.spec.observation_shapes
        chosen = {index: kind for index, kind in zip(cameras.sensors, kinds, strict=True) if kind}
        self._shapes = {index: pooled_shape(shapes[index]) for index in chosen}
        self._cnns = nn.ModuleList(
            image_encoder(kind, self._shapes[index], CNN_FEATURES) for index, kind in chosen.items()
        )
        self._known, self._targets = self._regression_data(demos.encoded(cameras))
        is_held_out = np.isin(demos.steps, held_out_steps(demos, set(), _HELD_OUT, rng))
        self._training = np.flatnonzero(~is_held_out)
        scored = np.flatnonzero(is_held_out | ~is_held_out.any())
        self._scored = scored[:: -(-len(scored) // _MAX_HELD_OUT_FRAMES)]

    def _regression_data(self, demos: DemoDataset) -> tuple[Tensor, Tensor]:
        """Per usable step, the standardized vectors, and what they leave open of the actions."""
        analysis, steps, vectors = ActionAnalysis(demos), demos.steps, demos.vectors(demos.steps)
        vectors = (vectors - vectors.mean(axis=0)) / vectors.std(axis=0).clip(1e-6)
        later = [np.minimum(steps + offset, analysis.lasts[steps]) for offset in _OFFSETS]
        targets = np.hstack([part(t) for t in later for part in (analysis.smooth, analysis.keys)])
        known = torch.from_numpy(vectors).float().clamp(-NORMALIZED_LIMIT, NORMALIZED_LIMIT)
        left = torch.from_numpy(targets - targets.mean(axis=0)).float()
        # With a mouse, the next target is mostly where the pointer is, which needs no camera.
        sensed = known[:, : self._demos.demos.spec.vector_size].double()
        ridge = 1e-3 * len(sensed) * torch.eye(sensed.shape[1])
        left -= (
            sensed @ torch.linalg.solve(sensed.T @ sensed + ridge, sensed.T @ left.double())
        ).float()
        return known.to(demos.device), (left / left.std().clamp_min(1e-6)).to(demos.device)

    @property
    def scored_steps(self) -> int:
        return len(self._scored)

    def error_without_cnn(self) -> float:
        return self._fit(nn.ModuleList(), math.inf, math.inf, "Reading the colors")

    def train(self, max_updates: float, deadline: float) -> float:
        """Returns the lowest held-out error, and keeps the weights that had it."""
        with mixed_precision():
            return self._fit(self._cnns, max_updates, deadline, "Trying a CNN")

    def cameras(self) -> FrozenCameras:
        """With the trained CNNs."""
        pairs = zip(self._cameras.settings, self._kinds, strict=True)
        settings = [each.model_copy(update={"cnn": kind}) for each, kind in pairs]
        cameras = FrozenCameras(self._demos.demos.spec, settings)
        cameras.load_state_dict(cameras.state_dict() | self._cameras.state_dict())
        untrained = (encoder.cnn for _, encoder in cameras.items() if encoder.cnn)
        for cnn, trained in zip(untrained, self._cnns, strict=True):
            cnn.load_state_dict(trained.state_dict())
        return cameras.to(self._demos.device)

    def _fit(self, cnns: nn.ModuleList, max_updates: float, deadline: float, title: str) -> float:
        inputs = self._known.shape[1] + CNN_FEATURES * len(cnns)
        head = nn.Sequential(MLP(inputs, _UNITS, 2), linear(_UNITS, self._targets.shape[1], 0.1))
        networks = nn.ModuleList([cnns, head]).to(self._demos.device)
        optimizer = Optimizer({"networks": networks}, _WEIGHT_DECAY)

        def error(rows: Array, frames: Sequence[Tensor]) -> Tensor:
            seen = [
                cnn(each.to(self._demos.device)) for cnn, each in zip(cnns, frames, strict=True)
            ]
            predicted = head(torch.cat([self._known[rows], *seen], dim=1))
            return nn.functional.mse_loss(predicted, self._targets[rows], reduction="none").mean(1)

        scored = [
            (rows, self._frames(rows) if cnns else [])
            for rows in np.array_split(self._scored, -(-len(self._scored) // _BATCH_SIZE))
        ]
        wanted = np.clip(_EPOCHS * len(self._training) // _BATCH_SIZE, *_UPDATES)
        total, batches = int(min(wanted, max_updates)), self._batches(bool(cnns))
        errors: list[float] = []
        best = deepcopy(cnns.state_dict())
        with flushing_denormals():
            for update, _ in enumerate(offline_updates(total, title), 1):
                rate = _LEARNING_RATE * min(1, 3 * (1 - (update - 1) / total))
                optimizer.minimize(error(*next(batches)).mean(), rate)
                is_last = update == total or time.monotonic() > deadline
                if update % _CHECKS_EVERY and not is_last:
                    continue
                with evaluating(networks):
                    errors.append(float(torch.cat([error(*each) for each in scored]).mean()))
                if errors[-1] == min(errors):
                    best = deepcopy(cnns.state_dict())
                if is_last or has_stalled(errors, _PATIENCE):
                    break
        cnns.load_state_dict(best)
        return min(errors)

    def _batches(self, with_frames: bool) -> Iterator[tuple[Array, list[Tensor]]]:
        """From a pool of decoded frames that is drawn anew in turn, so that any number fit."""
        size = _POOL_BYTES // sum(each.nbytes for each in self._frames(self._training[:1]))
        holds_all = size >= len(self._training) or not with_frames
        while True:
            pool = self._training if holds_all else self._rng.choice(self._training, size, False)
            frames, drawn = self._frames(pool := np.sort(pool)) if with_frames else [], 0
            while holds_all or drawn < _EPOCHS_PER_POOL * size:
                chosen, drawn = self._rng.integers(len(pool), size=_BATCH_SIZE), drawn + _BATCH_SIZE
                yield pool[chosen], [shifted(each[chosen], _SHIFT) for each in frames]

    def _frames(self, rows: Array) -> list[Tensor]:
        """Pooled. Bytes stay bytes."""
        demos, result = self._demos, []
        places = demos.demos.observation_rows[demos.steps[rows]]
        for index, shape in self._shapes.items():
            column = demos.demos.observations[index]
            is_bytes = column.dtype == np.uint8
            frames = torch.empty(
                len(rows), *shape, dtype=torch.uint8 if is_bytes else torch.float32
            )
            for first in range(0, len(rows), demos.steps_at_once):
                part = slice(first, first + demos.steps_at_once)
                block = torch.from_numpy(np.asarray(column[places[part]]))
                if block.shape[1:] != shape:
                    block = pooled(block).mul_(255).round_() if is_bytes else pooled(block)
                frames[part] = block
            result.append(frames)
        return result
