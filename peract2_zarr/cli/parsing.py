"""Turn a command's dataclass into its flags and help."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

import tyro

T = TypeVar("T")

Output = Annotated[Path, tyro.conf.arg(aliases=["-o"], metavar="OUT")]
StorePath = Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="STORE")]
Switch = tyro.conf.FlagCreatePairsOff[bool]
Names = Annotated[tuple[str, ...] | None, tyro.conf.arg(metavar="NAME [NAME ...]")]
Numbers = Annotated[tuple[int, ...] | None, tyro.conf.arg(metavar="N [N ...]")]


def parse(options: type[T], command: str, arguments: list[str], **more: Any) -> T:
    return tyro.cli(
        options,
        prog=f"peract2-zarr {command}",
        args=arguments,
        config=(tyro.conf.DisallowNone,),
        **more,
    )


@dataclass(frozen=True, kw_only=True)
class EditOptions:
    out: Output
    """The new store. It appears when it is complete."""
    overwrite: Switch = False
    """Replace an existing store."""
    fill_missing: Switch = False
    """Read a missing frame or pose as the fill value, for stores that zarr 3 filled with zeros."""
