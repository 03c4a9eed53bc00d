"""Builds a worker inside a subprocess or Ray actor, and calls its methods on request."""

import os
import pickle
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import cloudpickle

from demotools import plugins
from demotools.errors import DemotoolsError, Stopped, describe_fault


def pack(make_worker: Callable[[], Any]) -> bytes:
    """Pickle `make_worker`, with the working directory and `sys.path` that unpickling needs.

    The encoders and action heads that this program has registered go with it.
    """
    try:
        content = cloudpickle.dumps((make_worker, plugins.registered))
        return pickle.dumps((str(Path.cwd()), sys.path, content))
    except (pickle.PicklingError, TypeError) as error:
        raise DemotoolsError(
            f"The environment or policy cannot be sent to a worker ({error}). Name it as "
            "`module:name`, so that each worker imports its own."
        ) from error


def unpack_response(response: bytes) -> Any:
    """Return the result of `WorkerHost.call`, or raise its error."""
    result, error = pickle.loads(response)
    if error:
        raise error
    return result


class WorkerHost:
    """Owns one worker. Requests are pickles, and come only from the parent process."""

    def __init__(self, packed: bytes) -> None:
        self._packed = packed
        self._worker: Any = None

    def call(self, request: bytes) -> bytes:
        try:
            if self._worker is None:
                folder, paths, content = pickle.loads(self._packed)
                with suppress(OSError):  # Another node may lack it.
                    os.chdir(folder)
                sys.path += [path for path in paths if path not in sys.path]
                make_worker, registered = pickle.loads(content)
                plugins.registered.update(registered)
                self._worker = make_worker()
            method, arguments = pickle.loads(request)
            return pickle.dumps((getattr(self._worker, method)(*arguments), None))
        except (DemotoolsError, Stopped) as error:
            return pickle.dumps((None, error))
        except Exception as error:
            described = DemotoolsError(describe_fault(error))
            described.add_note(f"In a worker:\n{traceback.format_exc()}")
            return pickle.dumps((None, described))

    def close(self) -> None:
        if self._worker is not None:
            self._worker.close()
