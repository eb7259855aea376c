"""Scale values by the statistics that `stats` gives."""

import os
from collections.abc import Mapping
from typing import Any, Literal

import torch

from peract2_zarr.config.files import read_json_file
from peract2_zarr.geometry.poses import ROTATION_WIDTHS, RotationFormat, convert_pose
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.text import unknown

_CONSTANT = 1e-6
_MARGIN = 0.05


class Normaliser(torch.nn.Module):
    """Maps (..., hands, values) to about -1..1, and back. It is saved with the model.

    Args:
        stats: What `stats` returns, or the file that `peract2-zarr stats --json` printed.
        array: An entry of its `arrays`, such as action or relative_action.
        mode: standard gives a mean of 0 and a deviation of 1. range maps min and max to -1 and 1,
            and quantile maps q01 and q99 there. A value that never changes is only shifted.
        rotation: The format that the loader was given.
        scale_rotation: Scale the rotation's components too. Turn it off if you augment, because the
            statistics are those of the stored rows.
    """

    centre: torch.Tensor
    scale: torch.Tensor
    _unchecked: tuple[torch.Tensor, torch.Tensor] | None

    def __init__(
        self,
        stats: Mapping[str, Any] | str | os.PathLike[str],
        array: str = "action",
        mode: Literal["standard", "range", "quantile"] = "standard",
        rotation: RotationFormat = "xyzw",
        scale_rotation: bool = True,
    ) -> None:
        super().__init__()
        if not isinstance(stats, Mapping):
            stats = read_json_file(stats, "`peract2-zarr stats --json` does")
        if not isinstance(stats.get("arrays"), Mapping):
            raise UsageError("The statistics have no arrays. Pass what `stats` returns.")
        if array not in stats["arrays"]:
            raise UsageError(unknown("array", array, stats["arrays"]))
        keys = {"standard": ("mean", "std"), "range": ("min", "max"), "quantile": ("q01", "q99")}
        if mode not in keys:
            raise UsageError(unknown("mode", mode, keys))
        if rotation not in ROTATION_WIDTHS:
            raise UsageError(unknown("rotation format", rotation, ROTATION_WIDTHS))
        self._rotation = None if array.endswith("_joints") else rotation
        table = stats.get("arrays_6d", {}) if self._rotation == "6d" else stats["arrays"]
        if array not in table:
            raise UsageError("These statistics have no 6d rotations. Run `stats` again.")
        spread = {key: torch.tensor(values) for key, values in table[array].items()}
        if self._rotation == "wxyz":
            spread = {key: convert_pose(values, "xyzw", "wxyz") for key, values in spread.items()}
        a, b = (spread[key] for key in keys[mode])
        centre, scale = (a, b) if mode == "standard" else ((a + b) / 2, (b - a) / 2)
        if self._rotation and not scale_rotation:
            turn = slice(3, 3 + ROTATION_WIDTHS[rotation])
            centre[:, turn], scale[:, turn] = 0, 1
        self.register_buffer("centre", centre)
        self.register_buffer("scale", torch.where(scale < _CONSTANT, 1.0, scale))
        # The range of the quaternions, until the first values have been compared with it.
        self._unchecked = None
        if self._rotation in ("xyzw", "wxyz") and scale_rotation:
            self._unchecked = spread["min"][:, 3:7] - _MARGIN, spread["max"][:, 3:7] + _MARGIN

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        """Scale values of the shape (..., hands, values)."""
        self._check_width(values)
        if getattr(self, "_unchecked", None) is not None:
            self._check_order(values.detach()[..., 3:7].cpu())
        return (values - self.centre) / self.scale

    def inverse(self, values: torch.Tensor) -> torch.Tensor:
        """Bring scaled values of the shape (..., hands, values) back to their own units."""
        self._check_width(values)
        return values * self.scale + self.centre

    def _check_width(self, values: torch.Tensor) -> None:
        if values.shape[-1] != self.centre.shape[-1]:
            raise UsageError(
                f"The values are {tuple(values.shape)}, but the statistics are "
                f"{tuple(self.centre.shape)}. Give Normaliser the loader's rotation=."
            )

    def _check_order(self, quats: torch.Tensor) -> None:
        """Quaternions that fit the statistics only in the other order are in the other order."""
        assert self._unchecked is not None
        low, high = self._unchecked
        other, shift = ("wxyz", -1) if self._rotation == "xyzw" else ("xyzw", 1)
        fits = [bool(((low <= q) & (q <= high)).all()) for q in (quats, quats.roll(shift, -1))]
        if fits == [False, True]:
            raise UsageError(
                f"The quaternions fit the statistics as {other}, not as {self._rotation}. Pass "
                f'rotation="{other}" to Normaliser.'
            )
        self._unchecked = None
