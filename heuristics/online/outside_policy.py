"""Observations and actions as other libraries see them, and their policies as methods."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpubalance.heuristics.online.episode import FEATURES, Episode
from gpubalance.instances.arrays import arrays_of
from gpubalance.instances.errors import InputError
from gpubalance.instances.instance import Instance
from gpubalance.schedules.plan import to_schedule
from gpubalance.schedules.schedule import Schedule


class OutsideEpisode:
    """An episode whose nodes are numbered as in the instance, unusable ones included."""

    def __init__(self, instance: Instance, reward: str = "fall") -> None:
        self.instance, self.episode = instance, Episode(arrays_of(instance), reward)
        self._index = arrays_of(instance).node_index

    @property
    def finished(self) -> bool:
        return self.episode.observation is None

    def observation(self) -> dict[str, np.ndarray]:
        nodes = len(self.instance.nodes)
        features, mask = np.zeros((nodes, FEATURES), np.float32), np.zeros(nodes, np.int8)
        if self.episode.observation:
            features[self._index], mask[self._index] = self.episode.observation
        return {"nodes": features, "action_mask": mask}

    def allows(self, action: int) -> bool:
        seen = self.episode.observation
        return bool(seen and seen.mask[self._index == action].any())

    def step(self, action: int) -> float:
        """The rest of a gang, and a job whose action is masked, go to the first nodes that fit."""
        return self.episode.step((self._index == action).astype(float))

    def schedule(self) -> Schedule:
        return to_schedule(self.instance, self.episode.dispatcher.plan)


def from_policy(
    policy: Callable[[dict[str, np.ndarray]], Any], name: str = "policy"
) -> Callable[[Instance], Schedule]:
    """Turn a policy for `SchedulingEnv`, trained with any library, into a method.

    Args:
        policy: Takes an observation and returns an action that its mask allows.
        name: The method's name in tables.
    """

    def method(instance: Instance) -> Schedule:
        episode = OutsideEpisode(instance)
        while not episode.finished:
            if not episode.allows(action := int(policy(episode.observation()))):
                raise InputError(f"the policy chose node {action}, which the mask does not allow.")
            episode.step(action)
        return episode.schedule()

    method.__name__ = name
    vars(method)["online"] = True
    return method
