"""Names for exported folders."""

import re
from collections.abc import Iterable

from actbench._utils.records import digest


def folder_names(ids: Iterable[str]) -> dict[str, str]:
    """`class/stem` by id, where that can stand in a list whose columns are parted by spaces."""

    def safe(part: str) -> str:
        changed = re.sub(r"[\s/\\]|^\.", "_", part)
        return part if changed == part else f"{changed}-{digest(part)[:6]}"

    return {each: "/".join(map(safe, each.split("/", 1))) for each in ids}
