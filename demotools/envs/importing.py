"""The user's own modules, named as `module:thing`."""

import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType

from demotools.errors import DemotoolsError


def _search_current_folder() -> None:
    """A console script does not by itself."""
    if (folder := str(Path.cwd())) not in sys.path:
        sys.path.append(folder)
    importlib.invalidate_caches()


def is_user_module(name: str) -> bool:
    """Whether a name without dots is a module or a package."""
    _search_current_folder()
    return name.isidentifier() and (name in sys.modules or bool(importlib.util.find_spec(name)))


def import_user_module(name: str) -> ModuleType:
    """Import from Python's path or the current folder."""
    _search_current_folder()
    try:
        return importlib.import_module(name)
    except Exception as error:
        raise DemotoolsError(
            f"The module '{name}' could not be imported: {type(error).__name__}: {error}. It must "
            "be in the current folder or on Python's path, and is named without '.py'."
        ) from error
