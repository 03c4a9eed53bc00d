"""Runs in ML-Agents' own Python: prints what it resolves each config to, as JSON."""

import json
import sys
from enum import Enum
from typing import Any

from mlagents.plugins.trainer_type import register_trainer_plugins
from mlagents.trainers.cli_utils import load_config
from mlagents.trainers.settings import RunOptions, TrainerSettings
from mlagents.trainers.upgrade_config import convert_behaviors


def plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {plain(key): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return value.value if isinstance(value, Enum) else value


def resolve(path: str) -> Any:
    TrainerSettings.default_override = None  # It would leak from one file into the next.
    try:
        data = load_config(path)
        if "default" in data:
            for own in data.values():  # Its converter would drop this section.
                if "pretraining" in own:
                    own["behavioral_cloning"] = own["pretraining"]
            behaviors = convert_behaviors(data)
            return {"behaviors": {name: plain(own.as_dict()) for name, own in behaviors.items()}}
        return plain(RunOptions.from_dict(data).as_dict())
    except Exception:
        return None


if __name__ == "__main__":
    register_trainer_plugins()
    print(json.dumps({path: resolve(path) for path in sys.argv[1:]}))
