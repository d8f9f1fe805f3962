"""The texts that stand for classes in zero-shot classification, and the files that give them."""

import re
from collections.abc import Sequence
from pathlib import Path

from actbench.errors import InputError, abbreviate
from actbench.readers.roles import Headings
from actbench.readers.table import read_table, read_text, wrap_errors

MAX_PROMPTS = 256

_PLACEHOLDER = "{}"
_WORD_BOUNDARY = re.compile(r"[_\s]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_HEADINGS = Headings(
    {
        "class": ("class", "label", "action", "category", "class_name"),
        "text": ("text", "name", "description", "prompt"),
    }
)


def as_words(name: str) -> str:
    """Return a class name such as ApplyEyeMakeup or brush_hair as words in lower case."""
    return " ".join(filter(None, _WORD_BOUNDARY.split(name))).lower()


def unnamed(classes: Sequence[str]) -> list[str]:
    """Return the classes that are numbers, or all if only numbers tell them apart, as in c001."""
    letters = {name: "".join(filter(str.isalpha, name)) for name in classes}
    are_numbered = all(any(map(str.isdigit, name)) for name in classes)
    if len(classes) > 1 and are_numbered and len(set(letters.values())) == 1:
        return list(classes)
    return [name for name in classes if not letters[name]]


def read_templates(prompts: str) -> list[str]:
    """Return the templates in a setting: texts with {} between bars, or a file with one a line."""
    where = "prompts"
    templates = prompts.split("|")
    if _PLACEHOLDER not in prompts:
        path = Path(prompts).expanduser()
        if not path.is_file():
            raise InputError(
                f"prompts must have {{}} where the class name goes, or name a file,"
                f" unlike {prompts!r}."
            )
        where = str(path)
        with wrap_errors(path, "prompts"):
            templates = read_text(path).splitlines()
    templates = [" ".join(template.split()) for template in templates if template.strip()]
    if lacking := [repr(template) for template in templates if _PLACEHOLDER not in template]:
        raise InputError(
            f"In {where}, {abbreviate(lacking)} has no {{}} where the class name goes."
        )
    if not 1 <= len(templates) <= MAX_PROMPTS:
        raise InputError(f"{where} must have 1 to {MAX_PROMPTS} prompts, not {len(templates):,}.")
    return templates


def fill(template: str, name: str) -> str:
    """Return a template with a class's name in its place."""
    return template.replace(_PLACEHOLDER, name)


def read_class_texts(file: str) -> dict[str, str]:
    """Return the text for each class, from a table with the columns `class` and `text`."""
    path = Path(file).expanduser()
    if not path.is_file():
        raise InputError(f"class_names must be words, verbatim or a CSV file, unlike {file!r}.")
    texts: dict[str, str] = {}
    with wrap_errors(path, "class names"):
        sheet = read_table(path, lambda cell: _HEADINGS.role(cell) == "class")
        roles = [_HEADINGS.role(heading) for heading in sheet.columns]
        if roles.count("class") != 1 or roles.count("text") != 1:
            raise ValueError(
                "its header must name the columns class and text, once each."
                f" It has {abbreviate(sheet.columns, 6)}"
            )
        by_role = dict(zip(roles, sheet.columns.values(), strict=True))
        classes, descriptions = by_role["class"], by_role["text"]
        for line, name, description in zip(sheet.lines, classes, descriptions, strict=True):
            text = " ".join(description.split())
            if not name or not text:
                raise ValueError(f"line {line} lacks a class or its text")
            if texts.setdefault(name, text) != text:
                raise ValueError(f"line {line} gives {name} a second text")
    return texts
