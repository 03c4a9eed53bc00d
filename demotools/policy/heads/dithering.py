"""Error-diffusion dithering: each choice gets its probability's share of steps, with no randomness.

A person's key is a rate. Always playing the likeliest choice may never press it, and sampling
adds noise. Dithering sums each choice's probability, less 1 whenever it is played, and plays the
choice whose sum is highest.
"""

import torch
from torch import Tensor, nn

from demotools.policy.onnx.graph import FLOAT, OnnxGraph

# Of the likeliest choice's probability. Below it, a choice waits however much it is owed.
_MIN_SHARE = 1e-3
_INELIGIBLE = 1e3


def choose(logits: Tensor, error: Tensor, deterministic: bool) -> tuple[Tensor, Tensor]:
    """One-hot choices, and the next accumulated error. It samples if not `deterministic`."""
    probabilities = logits.softmax(dim=1)
    if not deterministic:
        return _one_hot(probabilities.multinomial(1)[:, 0], logits), error
    error = error + probabilities
    is_eligible = probabilities > _MIN_SHARE * probabilities.amax(dim=1, keepdim=True)
    chosen = _one_hot(torch.where(is_eligible, error, error - _INELIGIBLE).argmax(dim=1), logits)
    return chosen, error - chosen


def choose_to_onnx(graph: OnnxGraph, logits: str, error: str, size: int) -> tuple[str, str]:
    op = graph.op
    probabilities = op("Softmax", logits, axis=1)
    error = op("Add", error, probabilities)
    threshold = op("Mul", op("ReduceMax", probabilities, axes=[1]), _MIN_SHARE)
    is_eligible = op("Cast", op("Greater", probabilities, threshold), to=FLOAT)
    scores = op("Sub", error, op("Mul", op("Sub", 1, is_eligible), _INELIGIBLE))
    chosen = graph.one_hot(graph.argmax(scores), size)
    return chosen, op("Sub", error, chosen)


def _one_hot(choices: Tensor, logits: Tensor) -> Tensor:
    return nn.functional.one_hot(choices, logits.shape[1]).to(logits.dtype)
