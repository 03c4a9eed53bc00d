"""The encoder of a learned reward."""

from demotools.config.networks import NetworkSettings
from demotools.policy.encoders.default import DefaultEncoder, DefaultEncoderSettings
from demotools.policy.encoders.vision import encoders_that_fit
from demotools.spec import BehaviorSpec, SensorKind


def reward_encoder(
    spec: BehaviorSpec, network: NetworkSettings, policy_network: NetworkSettings
) -> DefaultEncoder:
    """It judges single steps, so it has no memory, as in ML-Agents."""
    images = spec.sensors_of(SensorKind.IMAGE).values()
    # Whoever chose an encoder for small images should not have to repeat it for each signal.
    fits = all("simple" in encoders_that_fit(image.shape) for image in images)
    if network.vis_encode_type == "simple" and not fits:
        network = network.model_copy(update={"vis_encode_type": policy_network.vis_encode_type})
    return DefaultEncoder(DefaultEncoderSettings(), spec, network)
