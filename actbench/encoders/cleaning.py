"""What a model's authors do to a text before its tokenizer, where transformers leaves that out."""

import string
from collections.abc import Callable

from actbench.encoders import hub
from actbench.encoders.spec import BackboneSpec

_WITHOUT_PUNCTUATION = str.maketrans(dict.fromkeys(string.punctuation, "") | {"_": " "})
_PUNCTUATION_AS_SPACES = str.maketrans(dict.fromkeys(string.punctuation, " "))


def _as_for_siglip(text: str) -> str:
    return " ".join(text.translate(_WITHOUT_PUNCTUATION).lower().split())


def _as_for_videoprism(text: str) -> str:
    return " ".join(text.translate(_PUNCTUATION_AS_SPACES).lower().split()) + "."


# Their names are in the keys of runs.
CLEANERS: dict[str, Callable[[str], str]] = {
    "": str,
    "siglip": _as_for_siglip,
    "videoprism": _as_for_videoprism,
}


def cleaning_of(spec: BackboneSpec) -> str:
    """Return the name of the cleaning that a backbone's texts need, or "" for none."""
    if spec.family == "videoprism":
        return "videoprism"
    if spec.family not in ("siglip", "siglip2"):
        return ""
    # SigLIP 2 mostly has the model type of SigLIP, but not its tokenizer, which cleans.
    settings = hub.read_settings(spec.name, spec.revision, "tokenizer_config.json")
    return "" if settings.get("tokenizer_class") == "SiglipTokenizer" else "siglip"
