"""Named arrays in the files of other tools, so that one rule can be tried by several routes."""

import csv
from pathlib import Path

import h5py
import numpy as np
import zarr

import demotools


def npz(arrays, path="in.npz"):
    np.savez(path, **arrays)
    return path


def hdf5(arrays, path="in.hdf5", **attributes):
    Path(path).parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:
        file.update(arrays)
        file.attrs.update(attributes)
    return path


def zarr_store(arrays, path="in.zarr", rows_per_chunk=4):
    root = zarr.open_group(path, mode="w", zarr_format=2)
    for name, values in arrays.items():
        values, group = np.asarray(values), "meta" if name == "episode_ends" else "data"
        chunks = (rows_per_chunk, *values.shape[1:])
        root.create_array(
            f"{group}/{name}", data=values, chunks=chunks, config={"write_empty_chunks": True}
        )
    return path


def table(arrays, path="in.csv"):
    """For arrays with a row per step. A table has no types, so titles tell the actions' kind."""
    columns = {}
    for name, values in arrays.items():
        values = np.asarray(values)
        if name == "actions":
            name = "continuous" if values.dtype.kind == "f" else "discrete"
            values = values.reshape(len(values), -1)
        if values.ndim == 1:
            columns[name] = values + 0
        else:
            columns |= {f"{name}_{index}": column + 0 for index, column in enumerate(values.T)}
    with Path(path).open("w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    return path


STORES = [npz, hdf5, zarr_store]
STORES_AND_TABLE = [*STORES, table]


def imported(path, **options):
    demotools.convert(path, "out.demo", force=True, **options)
    return demotools.load("out.demo")


def walks(*lengths, size=2):
    """Episodes that move in small steps, and begin far from each other. Also their observations."""
    rng = np.random.default_rng(0)
    seen = [
        (10.0 * (index + 1) + rng.uniform(0.05, 0.1, (length + 1, size)).cumsum(axis=0)).astype(
            "f4"
        )
        for index, length in enumerate(lengths)
    ]
    steps = sum(lengths)
    arrays = {
        "obs": np.concatenate([each[:-1] for each in seen]),
        "actions": rng.uniform(-1, 1, (steps, 1)).astype("f4"),
        "rewards": np.ones(steps, "f4"),
    }
    return arrays, seen


def next_rows(seen):
    return np.concatenate([each[1:] for each in seen])


def flags(steps, *rows):
    return np.isin(np.arange(steps), rows)


def shape_of(demos):
    return [(len(episode), episode.ending.value) for episode in demos]


def assert_observations(demos, seen, sensor=0):
    assert [len(episode) + 1 for episode in demos] == [len(each) for each in seen]
    assert np.array_equal(np.asarray(demos.observations[sensor]), np.concatenate(seen))
