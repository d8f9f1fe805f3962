"""OpenCV, imported here alone. Its wheels overwrite each other, so failures name the culprits."""

from importlib import metadata
from typing import Any

from actbench.errors import ActbenchError

__all__ = ["cv2", "dual_tvl1"]

_WANTED = "opencv-contrib-python-headless"
_WHEELS = (_WANTED, "opencv-contrib-python", "opencv-python", "opencv-python-headless")


def _broken(symptom: str) -> ActbenchError:
    """Return an error that names the installed OpenCV wheels, and how to replace them."""
    installed = [wheel for wheel in _WHEELS if any(metadata.distributions(name=wheel))]
    cause = ""
    if len(installed) > 1:
        cause = f" These packages overwrite each other's cv2: {', '.join(installed)}."
    return ActbenchError(
        f"{symptom}.{cause} Run: pip uninstall -y {' '.join(installed or [_WANTED])}"
        f" && pip install {_WANTED}"
    )


try:
    import cv2
except ImportError as error:
    raise _broken(f"OpenCV does not load ({error})") from error


def dual_tvl1() -> Any:
    """Return OpenCV's own TV-L1 at its defaults, the reference for the `opencv` preset."""
    try:
        return cv2.optflow.DualTVL1OpticalFlow.create()
    except AttributeError as error:
        raise _broken("This OpenCV has no cv2.optflow") from error
