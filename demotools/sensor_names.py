"""What the names that Unity gives its sensors say about them."""

import re

_STACKED = re.compile(r"StackingSensor_size([1-9]\d{0,5})_")
_VECTOR_SENSOR = re.compile(r"VectorSensor_size\d+")


def stack_size(name: str) -> int:
    """The number of frames that the sensor stacks, oldest first."""
    return int(found[1]) if (found := _STACKED.match(name)) else 1


def base_name(name: str) -> str:
    """The name without the sizes that Unity puts into it, which change as a game grows."""
    name = name[found.end() :] if (found := _STACKED.match(name)) else name
    return "VectorSensor" if _VECTOR_SENSOR.fullmatch(name) else name


def is_agents_own_vector(name: str) -> bool:
    """Whether it holds what CollectObservations adds, whose size Behavior Parameters set."""
    return base_name(name) == "VectorSensor"


def is_one_hot_grid(name: str) -> bool:
    return name.endswith("-OneHot")


def is_grid(name: str) -> bool:
    return is_one_hot_grid(name) or bool(re.search("grid|match3", name, re.IGNORECASE))


def is_camera(name: str) -> bool:
    return not is_grid(name) and bool(re.search("camera|rendertexture", name, re.IGNORECASE))


def is_ray_sensor(name: str) -> bool:
    return bool(re.search("Ray|(?<![A-Za-z])ray", name))


def is_placeholder(name: str) -> bool:
    """Whether it only counts the sensors, as "", "obs", "obs_1" and a Tuple's "0" do."""
    return bool(re.fullmatch(r"(obs|observations?)?[_.]?[\d.]*", name))
