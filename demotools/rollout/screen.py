"""What there is to see of an environment."""

from demotools.envs.agent_env import AgentEnv, StepsByBehavior
from demotools.errors import DemotoolsError
from demotools.pictures import as_picture
from demotools.spec import Array, SensorKind


def current_picture(env: AgentEnv, steps: StepsByBehavior) -> Array | None:
    """Its own rendering, or else its first agent's camera. None while that agent is silent."""
    if (picture := env.render()) is not None:
        return picture
    cameras = {name: spec.sensors_of(SensorKind.IMAGE) for name, spec in env.behavior_specs.items()}
    for behavior in filter(cameras.get, cameras):
        if behavior not in steps or not (decisions := steps[behavior].decisions):
            return None
        return as_picture(decisions.observations[min(cameras[behavior])][0])
    raise DemotoolsError(
        'The environment has nothing to show. Give it render_mode="rgb_array", or a camera.'
    )
