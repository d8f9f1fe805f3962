"""Runs of formats 1 to 3."""

from typing import Any


def pop_format_2_protocol(config: dict[str, Any]) -> dict[str, Any]:
    """Take the protocol's two keys out of a run of format 1 or 2, and return it in today's form."""
    validation = config.pop("validation", False)
    pairs = config.pop("pairs", None)
    if pairs:
        return {"name": "pairs", "parameters": pairs}
    return {"name": "validation" if validation else "official"}
