"""What can still be found out about the backbone of a run that did not record it."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from actbench.encoders import hub
from actbench.encoders.names import TORCHVISION_MODELS
from actbench.encoders.spec import absolute, has_kinetics_labels
from actbench.errors import InputError

_XCLIP_ON_HUB = "microsoft/xclip-"


def had_kinetics_labels(parameters: Mapping[str, Any]) -> bool:
    """Return whether a run's backbone is known to have had them. The network is not used.

    A config counts only if it is still here as the run had it, in a folder or in the hub's cache.
    """
    name = parameters.get("backbone")
    if not isinstance(name, str) or not parameters.get("pretrained"):
        return False
    if name.partition(".")[0] in TORCHVISION_MODELS:
        return not parameters.get("weights")
    if name.startswith(_XCLIP_ON_HUB):
        return True
    with suppress(InputError, OSError, ValueError):  # it has gone, or is no longer a model
        if folder_digest := parameters.get("backbone_digest"):
            folder = absolute(name)
            config = hub.read_settings(folder, "", "config.json")
            return has_kinetics_labels(config) and hub.read_config(folder, "")[1] == folder_digest
        if revision := parameters.get("revision"):
            return has_kinetics_labels(hub.cached_config(name, revision))
    return False
