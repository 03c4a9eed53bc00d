"""Arrays as sensors: by the format's word, by the environment's space, or by the picture rule."""

import io
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from PIL import Image, UnidentifiedImageError

from demotools.data.importing.lazy_rows import LazyRows
from demotools.data.importing.listing import Arrays, Decoder, Listing, Role, StatedSensor
from demotools.data.importing.roles import SENSORS, Roles, is_earlier, is_mask
from demotools.envs.observations import Sensor
from demotools.errors import DemotoolsError
from demotools.fitting import find_sensor, paired_by_name
from demotools.format.limits import MAX_SENSOR_VALUES, FormatError
from demotools.pictures import BYTES, PictureForm, picture_form, white_of
from demotools.spec import Array, ObservationSpec

_SAMPLED_FRAMES, _COMPARED_ROWS = 8, 200
_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG")
_MAX_UNIT_FLOAT = 2.0


@dataclass(frozen=True)
class SensorArrays:
    """One sensor, and the arrays whose values it joins."""

    spec: ObservationSpec
    arrays: list[str]
    decoders: list[Decoder]


def chosen_sensors(
    roles: Roles, wanted: Iterable[int | str] | None, env_names: list[str] | None, label: object
) -> list[list[str]]:
    """Each sensor's arrays. The others are left out of `roles`, and so are never read."""
    groups: dict[tuple[bool, str], list[str]] = {}
    for array in roles.of(*SENSORS):
        is_named = roles.by_array[array].is_given and bool(roles.by_array[array].name)
        key = roles.sensor_name(array) if is_named else array
        groups.setdefault((is_named, key), []).append(array)
    sensors = [
        sorted(arrays, key=roles.given_order.index) if is_named else arrays
        for (is_named, _), arrays in groups.items()
    ]
    if env_names and (mask := roles.one("mask")) and len(env_names) > len(sensors):
        for name in filter(is_mask, env_names):
            roles.by_array[mask] = Role("sensor", name)
            sensors.append([mask])
    names = [roles.sensor_name(arrays[0]) for arrays in sensors]
    if wanted is not None:
        order, reason = sensor_indices(names, wanted, label), "not in --sensors"
    elif env_names and len(names) > len(env_names) and set(env_names) <= set(names):
        order, reason = list(map(names.index, env_names)), "not in the environment"
    else:
        return sensors
    for index in set(range(len(sensors))) - set(order):
        for array in sensors[index]:
            is_only_mask = array == roles.mask
            roles.leave_out(array, reason)
            roles.by_array |= {array: Role("mask")} if is_only_mask else {}
    return [sensors[index] for index in order]


def sensor_indices(names: list[str], wanted: Iterable[int | str], label: object) -> list[int]:
    order = [find_sensor(names, sensor, str(label)) for sensor in wanted]
    if not order or len(set(order)) < len(order):
        raise DemotoolsError(f"--sensors must name at least one sensor of {label}, and each once.")
    return order


def describe_sensors(
    groups: list[list[str]],
    sample: Arrays,
    roles: Roles,
    listing: Listing,
    env_sensors: Sequence[Sensor],
) -> list[SensorArrays]:
    names = [roles.sensor_name(arrays[0]) for arrays in groups]
    leaves: dict[int, Sensor] = {}
    if len(env_sensors) == len(groups):
        order = paired_by_name(names, [each.spec.name for each in env_sensors])
        leaves = dict(zip(order, env_sensors, strict=True))
    described = []
    for index, (name, arrays) in enumerate(zip(names, groups, strict=True)):
        leaf = leaves.get(index) if len(arrays) == 1 else None
        parts = [
            _sensor(array, sample[array], roles.by_array[array], listing, leaf) for array in arrays
        ]
        spec = replace(parts[0].spec, name=name)
        if len(parts) > 1:
            if any(len(part.spec.shape) > 1 for part in parts):
                raise FormatError(
                    f"{', '.join(arrays)} are not all vectors, so cannot be one sensor"
                )
            spec = replace(spec, shape=(sum(part.spec.size for part in parts),))
        described.append(SensorArrays(spec, arrays, [part.decode for part in parts]))
    return described


def _sensor(
    array: str, column: Any, role: Role, listing: Listing, leaf: Sensor | None
) -> StatedSensor:
    if role.kind == "sensor" and array in listing.sensors:
        return listing.sensors[array]
    shape = tuple(column.shape[1:])
    if (
        role.kind == "sensor"
        and leaf
        and not leaf.picture
        and math.prod(shape) == math.prod(leaf.space.shape or ())
    ):
        return StatedSensor(leaf.spec, leaf.encode)
    form = None
    if role.kind in ("camera", "pixels"):
        if not 2 <= len(shape) <= 4:
            raise FormatError(f"'{array}' has rows of shape {shape}, which are no pictures")
        is_bytes = role.kind == "pixels" or column.dtype == np.uint8
        form = PictureForm(shape, BYTES if is_bytes else 1)
    elif role.kind == "sensor" and leaf and leaf.picture and math.prod(shape) == leaf.spec.size:
        is_flat = len(shape) == 1
        unflattened = partial(_reshaped, leaf.picture.shape if is_flat else shape)
        return StatedSensor(leaf.spec, lambda rows: leaf.encode(unflattened(rows)))
    elif role.kind == "sensor" and 2 <= len(shape) <= 4:
        rows = np.unique(np.linspace(0, column.shape[0] - 1, _SAMPLED_FRAMES).astype(int)).tolist()
        rows = rows[:1] if column.dtype.kind == "u" and column.dtype.itemsize <= 2 else rows
        frames = np.concatenate([np.asarray(column[row : row + 1]) for row in rows])
        form = picture_form(shape, column.dtype, white_of(frames))
    if form is None:
        return vector_sensor(ObservationSpec((math.prod(shape),)))
    is_checked = form.white == 1 and role.kind == "sensor"
    return StatedSensor(form.sensor(""), partial(_frames, array, form, is_checked))


def vector_sensor(spec: ObservationSpec) -> StatedSensor:
    return StatedSensor(
        spec, lambda rows: _reshaped(spec.shape, rows).astype(np.float32, copy=False)
    )


def _reshaped(shape: tuple[int, ...], rows: Array) -> Array:
    return rows.reshape(len(rows), *shape)


def _frames(array: str, form: PictureForm, is_unit: bool, rows: Array) -> Array:
    try:
        if is_unit and rows.max(initial=0) >= _MAX_UNIT_FLOAT:
            raise ValueError(f"the first lie in 0 to 1, and later ones reach {rows.max():g}")
        return form.frames(rows)
    except ValueError as error:
        raise FormatError(
            f"the pictures of '{array}' have no one range ({error}); pass --role {array}=pixels "
            f"for 0 to 255, or --role {array}=camera to keep their values"
        ) from None


def require_no_future(sample: Arrays, roles: Roles) -> None:
    """For a format in which any array may be a sensor: one that runs a row ahead is none."""
    vectors = {
        name: np.asarray(sample[name][:_COMPARED_ROWS])
        for name in roles.of("sensor")
        if len(sample[name].shape) <= 2 and not roles.by_array[name].is_given
    }
    for name, ahead in vectors.items():
        for other, behind in vectors.items():
            if ahead.shape != behind.shape or len(ahead) < 4 or is_earlier(other):
                continue
            follows = (ahead[:-1] == behind[1:]).reshape(len(ahead) - 1, -1).all(axis=1)
            # Two ramps follow each other by chance.
            varies = np.ptp(ahead.astype(float) - behind, axis=0).max(initial=0) > 1e-6
            differs = (ahead != behind).reshape(len(ahead), -1).any(axis=1)
            if varies and (follows & differs[:-1]).mean() > 0.5:
                raise FormatError(
                    f"'{name}' is '{other}' one step ahead; pass --role {name}=next:{other} if it "
                    f"follows the action, or --role {name}=sensor if the agent sees it before"
                )


def holds_picture_files(column: Any) -> bool:
    """Each row is a JPEG or PNG file, as bytes or padded with zeros."""
    is_bytes = column.dtype.kind in "OSV" or (column.dtype == np.uint8 and len(column.shape) == 2)
    if not (is_bytes and column.shape and column.shape[0]):
        return False
    first = np.asarray(column[:1])[0]
    return not isinstance(first, str) and first is not None and bytes(first).startswith(_SIGNATURES)


def decoded_pictures(column: Any) -> LazyRows:
    return LazyRows(column, range(column.shape[0]), decode_pictures)


def decode_pictures(files: Iterable[Any]) -> Array:
    """PNG or JPEG files as [N, H, W, C]."""

    def decoded(file: Any) -> Array:
        try:
            image = Image.open(io.BytesIO(bytes(file)), formats=["PNG", "JPEG"])
        except (UnidentifiedImageError, Image.DecompressionBombError):
            raise FormatError("a picture is no PNG or JPEG of a usual size") from None
        if image.width * image.height > MAX_SENSOR_VALUES:
            raise FormatError(f"a picture is past the limit of {MAX_SENSOR_VALUES:,} values")
        return np.atleast_3d(np.asarray(image.convert("RGB") if image.mode == "P" else image))

    return np.stack([decoded(file) for file in files])
