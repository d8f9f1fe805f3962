"""Turns the column of a user's split or folds into the dataset's splits."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from actbench._utils.progress import pluralise
from actbench.datasets.manifest import Split
from actbench.errors import abbreviate
from actbench.readers.contents import VideoFile
from actbench.readers.labels.listing import Column
from actbench.readers.labels.sides import Sides, fold_values, split_sides
from actbench.readers.roles import Roles

Rows = Mapping[str, Mapping[str, VideoFile]]  # by id, a video's rows by their value in the column
_MAX_SPLITS_TOLD = 3


def _ids(rows: Rows, values: Collection[str]) -> tuple[str, ...]:
    return tuple(video_id for video_id, own in rows.items() if not own.keys().isdisjoint(values))


def _split(rows: Rows, sides: Sides) -> tuple[Split, Sides]:
    """Return a split, and its sides as they were taken. No video may be on two."""
    # SlowFast wants a val.csv and a test.csv, so one is often a copy of the other.
    if sides.validation and _ids(rows, sides.validation) == _ids(rows, sides.test):
        sides = replace(sides, validation=[], test=[*sides.validation, *sides.test])
    for own in rows.values():
        places = [
            next(own[value] for value in values if value in own)
            for values in (sides.train, sides.validation, sides.test)
            if not own.keys().isdisjoint(values)
        ]
        if len(places) > 1:
            raise ValueError(
                f"{'/'.join(places[0].parts)} is on {places[0].place} and on {places[1].place},"
                " which are two sides of a split"
            )
    train = _ids(rows, sides.train)
    return Split(train, _ids(rows, sides.test), _ids(rows, sides.validation)), sides


def _sizes(split: Split, sides: Sides) -> str:
    text = f"{pluralise(len(split.train), 'video')} for training ({abbreviate(sides.train)}),"
    if split.validation:
        text += f" {len(split.validation):,} for validation ({abbreviate(sides.validation)}),"
    return f"{text} and {len(split.test):,} for testing ({abbreviate(sides.test)})"


def given_folds(column: Column, rows: Rows, roles: Roles) -> tuple[tuple[Split, ...], str]:
    """Return a split for each fold, and a sentence about them."""
    folds = fold_values(column, roles)
    splits = tuple(
        _split(rows, Sides([each for each in column.distinct if each != fold], [], [fold]))[0]
        for fold in folds
    )
    return splits, f"Split, from {column.source}: {abbreviate(folds, 10)} are tested in turn."


def given_splits(column: Column, rows: Rows, roles: Roles) -> tuple[tuple[Split, ...], str]:
    """Return the splits whose sides the column names, and a sentence about each."""
    made = [_split(rows, sides) for sides in split_sides(column, roles)]
    sentences = [
        f"Split{f' {number}' if len(made) > 1 else ''}, from {column.source}: {_sizes(*each)}."
        for number, each in enumerate(made[:_MAX_SPLITS_TOLD], 1)
    ]
    if len(made) > _MAX_SPLITS_TOLD:
        sentences.append(f"There are {len(made):,} such splits.")
    return tuple(split for split, _ in made), "\n".join(sentences)
