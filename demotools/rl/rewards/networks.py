"""The network of a learned reward."""

from demotools.config.behavior import RewardSettings
from demotools.policy.encoders.default import Body
from demotools.policy.encoders.vision import encoders_that_fit
from demotools.rl.interfaces import TrainingContext
from demotools.spec import SensorKind


def reward_body(settings: RewardSettings, context: TrainingContext, extra_inputs: int = 0) -> Body:
    """It judges single steps, so it has no memory, as in ML-Agents."""
    spec, network = context.policy.spec, settings.network_settings
    encoder = network.vis_encode_type
    images = spec.sensors_of(SensorKind.IMAGE).values()
    # Whoever chose an encoder for small images should not have to repeat it for each signal.
    if encoder == "simple" and any(encoder not in encoders_that_fit(i.shape) for i in images):
        encoder = context.settings.network_settings.vis_encode_type
    network = network.model_copy(update={"memory": None, "vis_encode_type": encoder})
    return Body(spec, network, extra_inputs=extra_inputs)
