"""Image moments of each color of a palette: how much of it shows, where, and in what shape.

They are smooth in an object's place and angle, to a fraction of a pixel. Unlike a CNN's features,
they hold as well for poses that no recording shows.
"""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import torch
from torch import Tensor, nn

from demotools.policy.onnx.graph import OnnxGraph

# Each moment as its factors, where 0 is y and 1 is x. The first, with none, is the area.
_MOMENTS = [each for order in range(4) for each in combinations_with_replacement((0, 1), order)]
_CENTER, _SPREAD, _SKEW = slice(1, 3), slice(3, 6), slice(6, 10)
_BLEND = 0.025  # A pixel also counts for a color whose squared distance is this much greater.
_EMPTY_PIXELS = 0.1  # Spread over the frame, they give an absent color moments too.
_MIN_VARIANCE = 0.01  # Keeps the shape of a few pixels from being all rounding errors.


class ColorMoments(nn.Module):
    monomials: Tensor
    prior: Tensor
    factors: Tensor
    coefficients: Tensor
    trace: Tensor

    def __init__(self, shape: tuple[int, ...], colors: int) -> None:
        super().__init__()
        channels, height, width = shape
        self.output_size = colors * len(_MOMENTS)
        self.closeness = nn.Conv2d(channels, colors, 1)
        y, x = ((torch.arange(side) + 0.5) * 2 / side - 1 for side in (height, width))
        y, x = y.repeat_interleave(width), x.repeat(height)
        monomials = torch.stack([y ** each.count(0) * x ** each.count(1) for each in _MOMENTS])
        factors, coefficients = _central_moment_terms()
        tables = {
            "monomials": monomials,
            "prior": _EMPTY_PIXELS * monomials.mean(dim=1),
            "factors": factors,
            "coefficients": coefficients,
            "trace": torch.tensor([[each in ((0, 0), (1, 1)) for each in _MOMENTS]]).float(),
        }
        for name, table in tables.items():
            self.register_buffer(name, table, persistent=False)

    @torch.no_grad()
    def set_palette(self, colors: Tensor, value_range: float) -> None:
        """`colors` is [colors, channels]. The nearest to a pixel gets the highest closeness."""
        assert self.closeness.bias is not None
        scale = 1 / (_BLEND * value_range**2)
        self.closeness.weight.copy_(2 * scale * colors[:, :, None, None])
        self.closeness.bias.copy_(-scale * colors.square().sum(dim=1))

    def forward(self, frames: Tensor) -> Tensor:
        weight, bias = self.closeness.weight.flatten(1), self.closeness.bias
        assert bias is not None
        closeness = (weight @ frames.flatten(2)).add_(bias[:, None])
        masks = closeness.sub_(closeness.amax(dim=1, keepdim=True) - 1).relu_()
        sums = torch.addmm(self.prior, masks.flatten(0, 1), self.monomials.T)
        area = sums[:, :1]
        first, second, third = (sums / area) @ self.factors.transpose(1, 2)
        central = (first * second * third) @ self.coefficients.T
        variance = central @ self.trace.T + _MIN_VARIANCE
        parts = [
            (area / self.monomials.shape[1]).sqrt(),
            central[:, _CENTER],
            central[:, _SPREAD] / variance,
            central[:, _SKEW] / (variance * variance.sqrt()),
        ]
        return torch.cat(parts, dim=1).view(len(frames), self.output_size)

    def to_onnx(self, graph: OnnxGraph, frames: str) -> str:
        op, pixels = graph.op, self.monomials.shape[1]
        closeness = graph.layer(self.closeness, frames)
        masks = op("Relu", op("Add", op("Sub", closeness, op("ReduceMax", closeness, axes=[1])), 1))
        sums = graph.dense(graph.reshape(masks, pixels), self.monomials, self.prior)
        area = graph.columns(sums, slice(0, 1))
        first, second, third = (graph.dense(op("Div", sums, area), each) for each in self.factors)
        central = graph.dense(op("Mul", op("Mul", first, second), third), self.coefficients)
        variance = op("Add", graph.dense(central, self.trace), _MIN_VARIANCE)
        parts = [
            op("Sqrt", op("Div", area, pixels)),
            graph.columns(central, _CENTER),
            op("Div", graph.columns(central, _SPREAD), variance),
            op("Div", graph.columns(central, _SKEW), op("Mul", variance, op("Sqrt", variance))),
        ]
        return graph.reshape(graph.concat(parts), self.output_size)


def _central_moment_terms() -> tuple[Tensor, Tensor]:
    """Each central moment is a sum of products of three raw moments, of which the first is 1.

    Returns what picks each product's factors, [3, products, moments], and the products'
    coefficients, [moments, products]. The center stays as it is.
    """
    terms: list[tuple[int, int, Sequence[tuple[int, ...]]]] = []
    for row, moment in enumerate(_MOMENTS):
        singles = [(axis,) for axis in moment]
        terms.append((row, 1, [moment]))
        if len(moment) == 2:
            terms.append((row, -1, singles))
        if len(moment) == 3:
            terms += [(row, -1, [singles[i], moment[:i] + moment[i + 1 :]]) for i in range(3)]
            terms.append((row, 2, singles))
    factors = torch.zeros(3, len(terms), len(_MOMENTS))
    coefficients = torch.zeros(len(_MOMENTS), len(terms))
    for column, (row, coefficient, moments) in enumerate(terms):
        coefficients[row, column] = coefficient
        for place, moment in enumerate([*moments, (), ()][:3]):
            factors[place, column, _MOMENTS.index(moment)] = 1
    return factors, coefficients
