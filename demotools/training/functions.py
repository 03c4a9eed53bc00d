"""The public functions that the package `bc` offers through entry points."""

from typing import TYPE_CHECKING

from demotools.plugins import FUNCTIONS, load_plugin

if TYPE_CHECKING:
    from bc.clone import clone as clone
    from bc.dagger import dagger as dagger
else:
    clone, dagger = (load_plugin(FUNCTIONS, name) for name in ("clone", "dagger"))
