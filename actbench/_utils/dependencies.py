"""The names that are now in `_utils.code_digest`."""

from actbench._utils.code_digest import Dependency as Dependency
from actbench._utils.code_digest import as_it_is_now as as_it_is_now
from actbench._utils.code_digest import changed as changed
