"""The names of splits, in folders and in the names of stores."""

import re
from pathlib import PurePath

SPLITS = ("train", "training", "val", "valid", "validation", "test", "eval")
_SPLIT_NAME = re.compile(rf"({'|'.join(SPLITS)})([_-].*|\d+)?", re.IGNORECASE)


def is_split_name(name: str) -> bool:
    """Such as train, val_2 or eval-hard."""
    return _SPLIT_NAME.fullmatch(name) is not None


def family_of(store: PurePath) -> tuple[str, ...] | None:
    """What a name has before its split: train.zarr goes with val.zarr, a_train with a_val."""
    words = re.split(r"[._-]", store.name.removesuffix(".zarr"))
    for at, word in enumerate(words):
        if is_split_name(word):
            return tuple(words[:at])
    return None
