"""Checks that configs resolve here to the values that ML-Agents resolves them to."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from demotools import DemotoolsError
from demotools.config.loading import load_config


def leaves(value: Any, place: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list) and value:
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(part, f"{place}.{key}")
    else:
        yield place, value.replace("\\", "/") if isinstance(value, str) else value


@click.command(help=__doc__)
@click.argument("paths", nargs=-1, required=True)
@click.option("--peer-python", required=True, help="The Python that has ML-Agents.")
def main(paths: tuple[str, ...], peer_python: str) -> None:
    command = [peer_python, str(Path(__file__).with_name("peer_configs.py")), *paths]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    differences = 0
    for path, peer in json.loads(output.splitlines()[-1]).items():
        try:
            ours = dict(leaves(load_config(path).model_dump(mode="json")))
        except DemotoolsError as error:
            print(f"refused here: {' '.join(str(error).split())}")
            continue
        theirs = dict(leaves(peer)) if peer else {}
        differing = [place for place in theirs if ours.get(place, "absent") != theirs[place]]
        outcome = f"{len(theirs) - len(differing)} of {len(theirs)} values agree"
        print(f"{Path(path).name}: {outcome if peer else 'accepted, though ML-Agents fails on it'}")
        for place in differing:
            print(f"  {place}: {ours.get(place, 'absent')!r}, not {theirs[place]!r}")
        differences += len(differing)
    raise SystemExit(differences > 0)


if __name__ == "__main__":
    main()
