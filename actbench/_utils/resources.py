"""The `splits` and `tasks` folders: inside the package in a wheel, beside it in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]


def shipped_files(folder: str) -> dict[str, Path]:
    """Return a folder's TOML files, by name."""
    root = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parent
    return {path.stem: path for path in sorted((root / folder).glob("*.toml"))}
