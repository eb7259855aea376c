"""Scale values by the statistics that `stats` gives."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import torch

from peract2_zarr.config.load import read_json_file
from peract2_zarr.errors import UsageError
from peract2_zarr.text import unknown

_CONSTANT = 1e-6


class Normaliser(torch.nn.Module):
    """Maps (..., hands, values) to about -1..1, and back. It is saved with the model.

    Args:
        stats: What `stats` returns, or the file that `peract2-zarr stats --json` printed.
        array: An entry of its `arrays`, such as action or relative_action. Rotations are xyzw.
        mode: standard (mean 0, deviation 1), or range or quantile (min to max, or q01 to q99,
            becomes -1 to 1). A value that never changes is only shifted.
    """

    centre: torch.Tensor
    scale: torch.Tensor

    def __init__(
        self,
        stats: Mapping[str, Any] | str | os.PathLike[str],
        array: str = "action",
        mode: Literal["standard", "range", "quantile"] = "standard",
    ) -> None:
        super().__init__()
        if not isinstance(stats, Mapping):
            stats = read_json_file(Path(stats), "`peract2-zarr stats --json` does")
        if not isinstance(stats.get("arrays"), Mapping):
            raise UsageError("The statistics have no arrays. Pass what `stats` returns.")
        if array not in stats["arrays"]:
            raise UsageError(unknown("array", array, stats["arrays"]))
        keys = {"standard": ("mean", "std"), "range": ("min", "max"), "quantile": ("q01", "q99")}
        if mode not in keys:
            raise UsageError(unknown("mode", mode, keys))
        a, b = (torch.tensor(stats["arrays"][array][key]) for key in keys[mode])
        centre, scale = (a, b) if mode == "standard" else ((a + b) / 2, (b - a) / 2)
        self.register_buffer("centre", centre)
        self.register_buffer("scale", torch.where(scale < _CONSTANT, 1.0, scale))

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        return (values - self.centre) / self.scale

    def inverse(self, values: torch.Tensor) -> torch.Tensor:
        return values * self.scale + self.centre
