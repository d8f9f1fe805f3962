"""One of several commands that divide a job without talking to each other."""

import re
from dataclasses import dataclass

from actbench.errors import InputError


@dataclass(frozen=True)
class Shard:
    number: int  # from 1
    count: int

    @classmethod
    def parse(cls, text: str) -> "Shard":
        match = re.fullmatch(r"\s*(\d{1,6})\s*/\s*(\d{1,6})\s*", text)
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise InputError(f"A shard is I/N, with I from 1 to N, as in 1/8. {text!r} is not.")
        return cls(int(match[1]), int(match[2]))

    def __str__(self) -> str:
        return f"{self.number}/{self.count}"

    def has(self, job: int) -> bool:
        """A job's number must not depend on which others are finished."""
        return job % self.count == self.number - 1
