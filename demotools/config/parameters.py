"""`environment_parameters`: constants, samplers and curricula."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    SerializeAsAny,
    ValidationInfo,
    field_validator,
    model_validator,
)

from demotools.config.messages import problem
from demotools.config.values import Count, NonNegative, Settings, Whole, lower_case


class SamplerParameters(Settings):
    seed: Annotated[Whole, Field(ge=-1, lt=2**31)] = -1  # -1: derived from the run's.


class Constant(SamplerParameters):
    value: float = 0.0


class Uniform(SamplerParameters):
    min_value: float = 0.0
    max_value: float = 1.0

    @model_validator(mode="after")
    def _is_ordered(self) -> Self:
        if self.min_value > self.max_value:
            raise problem("min_value is above max_value. Swap them.")
        return self


class Gaussian(SamplerParameters):
    mean: float = 1.0
    st_dev: NonNegative = 1.0


class MultiRangeUniform(SamplerParameters):
    intervals: list[tuple[float, float]] = Field([(0.0, 1.0)], min_length=1)

    @model_validator(mode="after")
    def _is_ordered(self) -> Self:
        if any(low > high for low, high in self.intervals):
            raise problem("an interval starts above its end. Write each as [min, max].")
        return self


_SAMPLERS: dict[str, type[SamplerParameters]] = {
    "constant": Constant,
    "uniform": Uniform,
    "gaussian": Gaussian,
    "multirangeuniform": MultiRangeUniform,
}


class Sampler(Settings):
    skips_unknown_keys = True

    sampler_type: Annotated[
        Literal["constant", "uniform", "gaussian", "multirangeuniform"], BeforeValidator(lower_case)
    ]
    sampler_parameters: SerializeAsAny[SamplerParameters]

    @field_validator("sampler_parameters", mode="before")
    @classmethod
    def _of_its_type(cls, data: Any, info: ValidationInfo) -> Any:
        kind = info.data.get("sampler_type")  # If it failed, it says so itself.
        return _SAMPLERS[kind].model_validate(data) if kind else None


def _as_sampler(value: Any) -> Any:
    if isinstance(value, dict | Sampler):
        return value
    return {"sampler_type": "constant", "sampler_parameters": {"value": value}}


class CompletionCriteria(Settings):
    skips_unknown_keys = True

    behavior: str
    measure: Annotated[Literal["reward", "progress"], BeforeValidator(lower_case)] = "reward"
    min_lesson_length: Count = 0
    signal_smoothing: bool = True
    threshold: float = 0.0
    require_reset: bool = False

    @model_validator(mode="after")
    def _can_be_reached(self) -> Self:
        if self.measure == "progress" and not 0 <= self.threshold <= 1:
            raise problem("a threshold of progress is a share of max_steps. Give one from 0 to 1.")
        return self


class Lesson(Settings):
    value: Annotated[Sampler, BeforeValidator(_as_sampler)]
    name: str
    completion_criteria: CompletionCriteria | None = None


class Parameter(Settings):
    curriculum: Annotated[list[Lesson], Field(min_length=1)]

    @model_validator(mode="after")
    def _each_lesson_ends(self) -> Self:
        for lesson in self.curriculum[:-1]:
            if lesson.completion_criteria is None:
                raise problem(
                    f"the lesson '{lesson.name}' would never end. Give it completion_criteria."
                )
        return self


def as_curricula(parameters: Any) -> Any:
    """A plain value or sampler is a curriculum of one lesson."""
    if not isinstance(parameters, dict):
        return parameters
    return {
        name: given
        if isinstance(given, dict) and not {"sampler_type", "sampler_parameters"} & set(given)
        else {"curriculum": [{"name": name, "value": given}]}
        for name, given in parameters.items()
    }
