"""Bring recorded quaternions to unit length, if that is all that is wrong with them."""

import numpy as np

from peract2_zarr.geometry.poses import QUATERNION
from peract2_zarr.messages.errors import DataError
from peract2_zarr.messages.text import spans
from peract2_zarr.model.episode import Findings
from peract2_zarr.schema import UNIT_TOLERANCE, Array, Mend

_KEPT = 0.99 * UNIT_TOLERANCE  # These stay as recorded, and still pass after rounding to float32.
_MENDED = 0.1  # Rounding, filtering and interpolating stay within this. Other numbers do not.


def with_unit_quaternions(poses: Array, findings: Findings, name: str) -> Array:
    """(steps, hands, 7). What is zero or not finite is left for `Episode` to refuse."""
    with np.errstate(over="ignore"):
        lengths = np.linalg.norm(poses[..., QUATERNION], axis=-1)
    usable = np.isfinite(lengths) & (lengths >= 1e-6)
    errors = np.where(usable, np.abs(lengths - 1), 0)
    if errors.max() <= _KEPT:
        return poses
    if errors.max() > _MENDED:
        steps = np.flatnonzero(errors.max(axis=1) > _MENDED).tolist()
        raise DataError(
            f"the last four numbers of {name} have a length of {lengths.flat[errors.argmax()]:.3g} "
            f"at step {spans(steps)}, so they are no unit quaternion. Give each pose as x y z qx "
            "qy qz qw."
        )
    findings.mended.add(Mend.QUATERNIONS)
    poses = poses.copy()
    off = errors > _KEPT
    poses[off, QUATERNION] /= lengths[off, None]
    return poses
