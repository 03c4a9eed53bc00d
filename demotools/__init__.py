"""demotools turns demonstrations into agents."""

import lazy_loader

from demotools.envs.tasks.registration import register_tasks

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

register_tasks()
