"""The user's own modules, named as `module:thing`."""

import importlib
import sys
from pathlib import Path
from types import ModuleType

from demotools.errors import DemotoolsError


def import_user_module(name: str) -> ModuleType:
    """Import from Python's path or the current folder, which a console script does not search."""
    if (folder := str(Path.cwd())) not in sys.path:
        sys.path.append(folder)
    importlib.invalidate_caches()
    try:
        return importlib.import_module(name)
    except Exception as error:
        raise DemotoolsError(
            f"The module '{name}' could not be imported: {type(error).__name__}: {error}. It must "
            "be in the current folder or on Python's path, and is named without '.py'."
        ) from error
