"""Scale values by the statistics that `stats` gives."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from peract2_zarr.filetree.user_files import read_json_file
from peract2_zarr.geometry.poses import (
    POSITION,
    QUATERNION,
    ROTATION_WIDTHS,
    RotationFormat,
    convert_pose,
)
from peract2_zarr.messages.errors import UsageError
from peract2_zarr.messages.text import unknown
from peract2_zarr.recipe.scaling import Mode, check_mode, check_shape, scaling_of

_CONSTANT = 1e-6
_QUATERNION_MARGIN = 0.05
_ROWS_TO_CHECK = 256  # A check waits for the GPU, and a wrong pairing shows at once.
_FAR = 4.0  # So many scales beyond all values of the statistics.
_FAR_METRES = 0.4  # Is far too, whatever the scale.
_SHARE_TOO_FAR = 0.25


class Normaliser(torch.nn.Module):
    """Maps (..., hands, values) to about -1..1, and back. It is saved with the model.

    It is for code that does not use the loaders' `normalise`. It knows only the stored rows, so it
    refuses its first values if they lie far outside those.

    Args:
        stats: What `stats` returns, or the file that `peract2-zarr stats --json` printed.
        array: An entry of its `arrays`, such as action or relative_action.
        mode: standard gives a mean of 0 and a deviation of 1. range maps min and max to -1 and 1,
            and quantile maps q01 and q99 there. A value that never changes is only shifted.
        rotation: The format that the loader was given.
        scale_rotation: Scale the rotation's components too.
    """

    centre: torch.Tensor
    scale: torch.Tensor
    _rows_to_check = 0  # For a module that was pickled whole before it had any.

    def __init__(
        self,
        stats: Mapping[str, Any] | str | os.PathLike[str],
        array: str = "action",
        mode: Mode = "standard",
        rotation: RotationFormat = "xyzw",
        scale_rotation: bool = True,
    ) -> None:
        super().__init__()
        check_mode(mode)
        if rotation not in ROTATION_WIDTHS:
            raise UsageError(unknown("rotation format", rotation, ROTATION_WIDTHS))
        are_poses = not array.endswith("_joints")
        found = _entry(stats, array, rotation if are_poses else "xyzw")
        scaling = scaling_of(
            found, mode, "pose" if are_poses else "joints", are_motions=array == "relative_action"
        )
        centre = torch.tensor(scaling.centre)
        scale = torch.tensor(scaling.scale)
        self._low = torch.tensor(found["min"], dtype=torch.float32)
        self._high = torch.tensor(found["max"], dtype=torch.float32)
        scale[self._high - self._low < _CONSTANT] = 1
        if are_poses and not scale_rotation:
            turn = slice(3, 3 + ROTATION_WIDTHS[rotation])
            centre[:, turn] = 0
            scale[:, turn] = 1
        self.register_buffer("centre", centre)
        self.register_buffer("scale", scale)
        self._array = array
        self._order: str | None = None
        if are_poses and scale_rotation and rotation != "6d":
            self._order = rotation
        self._rows_to_check = _ROWS_TO_CHECK

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        """Scale values of the shape (..., hands, values)."""
        check_shape(values, self.centre.shape)
        if self._rows_to_check > 0 and values.shape[-2:] == self.centre.shape:
            rows = values.detach().reshape(-1, *self.centre.shape).float().cpu()
            self._check_order(rows[..., QUATERNION])
            self._check_range(rows)
            self._rows_to_check -= len(rows)
        return (values - self.centre) / self.scale

    def inverse(self, values: torch.Tensor) -> torch.Tensor:
        """Bring scaled values of the shape (..., hands, values) back to their own units."""
        check_shape(values, self.centre.shape)
        return values * self.scale + self.centre

    def _load_from_state_dict(self, *arguments: Any, **options: Any) -> None:
        """Loaded values may come from other statistics than those that this one was made with."""
        before = self.centre.clone()
        super()._load_from_state_dict(*arguments, **options)
        if not torch.equal(before, self.centre):
            self._rows_to_check = 0

    def _check_order(self, quats: torch.Tensor) -> None:
        """Quaternions that fit the statistics only in the other order are in the other order."""
        if self._order is None:
            return
        low = self._low[:, QUATERNION] - _QUATERNION_MARGIN
        high = self._high[:, QUATERNION] + _QUATERNION_MARGIN
        if self._order == "xyzw":
            other = "wxyz"
            shift = -1
        else:
            other = "xyzw"
            shift = 1
        fits = [bool(((low <= q) & (q <= high)).all()) for q in (quats, quats.roll(shift, -1))]
        if fits == [False, True]:
            raise UsageError(
                f"The quaternions fit the statistics as {other}, not as {self._order}. Pass "
                f'rotation="{other}" to Normaliser.'
            )

    def _check_range(self, rows: torch.Tensor) -> None:
        units = self.scale.float().cpu().clone()
        if not self._array.endswith("_joints"):
            units[:, POSITION].clamp_(max=_FAR_METRES / _FAR)
        beyond = torch.maximum(self._low - rows, rows - self._high) / units
        shares = (beyond > _FAR).float().mean(dim=0)
        if len(rows) and shares.max() > _SHARE_TOO_FAR:
            hand, value = divmod(int(shares.argmax()), shares.shape[1])
            worst = rows[beyond[:, hand, value].argmax(), hand, value]
            raise UsageError(
                f"The values do not fit the statistics of {self._array}: number {value} of hand "
                f"{hand} is {worst:.3g}, where the store has {self._low[hand, value]:.3g} to "
                f"{self._high[hand, value]:.3g}. For relative actions, name relative_action. If "
                "you augment, pass `normalise=` to the loader instead."
            )


def _entry(
    stats: Mapping[str, Any] | str | os.PathLike[str], array: str, rotation: RotationFormat
) -> dict[str, Any]:
    if not isinstance(stats, Mapping):
        stats = read_json_file(stats, "`peract2-zarr stats --json` does")
    if not isinstance(stats.get("arrays"), Mapping):
        raise UsageError("The statistics have no arrays. Pass what `stats` returns.")
    if array not in stats["arrays"]:
        raise UsageError(unknown("array", array, stats["arrays"]))
    if rotation == "6d":
        table = stats.get("arrays_6d", {})
    else:
        table = stats["arrays"]
    if array not in table:
        raise UsageError("These statistics have no 6d rotations. Run `stats` again.")
    if rotation != "wxyz":
        return dict(table[array])
    return {key: convert_pose(np.array(v), "xyzw", "wxyz") for key, v in table[array].items()}
