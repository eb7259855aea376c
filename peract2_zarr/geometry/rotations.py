"""Rotations. Quaternions are xyzw unless the name says otherwise; q and -q are one rotation."""

from peract2_zarr.geometry.backend import Tensor, floating, join, length, like, namespace, unit


def quat_xyzw_to_wxyz(quat_xyzw: Tensor) -> Tensor:
    """Move w to the front.

    Args:
        quat_xyzw: (..., 4) quaternions.

    Returns:
        (..., 4) in the order wxyz.
    """
    return quat_xyzw[..., [3, 0, 1, 2]]


def quat_wxyz_to_xyzw(quat_wxyz: Tensor) -> Tensor:
    """Move w to the back.

    Args:
        quat_wxyz: (..., 4) quaternions.

    Returns:
        (..., 4) in the order xyzw.
    """
    return quat_wxyz[..., [1, 2, 3, 0]]


def quat_xyzw_to_matrix(quat_xyzw: Tensor) -> Tensor:
    """Turn quaternions of any length into rotation matrices.

    Args:
        quat_xyzw: (..., 4) quaternions.

    Returns:
        (..., 3, 3).
    """
    q = unit(quat_xyzw)
    x, y, z, w = (q[..., i] for i in range(4))
    rows = [
        [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w)],
        [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w)],
        [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y)],
    ]
    xp = namespace(q)
    return xp.stack([xp.stack(row, -1) for row in rows], -2)


def matrix_to_quat_xyzw(matrix: Tensor) -> Tensor:
    """Turn rotation matrices into quaternions.

    Args:
        matrix: (..., 3, 3).

    Returns:
        (..., 4) of unit length, with w >= 0.
    """
    m = floating(matrix)
    xp = namespace(m)
    a, b, c = xp.moveaxis(m[..., 0, :], -1, 0)
    d, e, f = xp.moveaxis(m[..., 1, :], -1, 0)
    g, h, i = xp.moveaxis(m[..., 2, :], -1, 0)
    # Each row is the quaternion times one of its components; the longest is the most exact.
    rows = [
        [1 + a - e - i, b + d, c + g, h - f],
        [b + d, 1 - a + e - i, f + h, c - g],
        [c + g, f + h, 1 - a - e + i, d - b],
        [h - f, c - g, d - b, 1 + a + e + i],
    ]
    best, *others = (xp.stack(row, -1) for row in rows)
    for row in others:
        best = xp.where((length(row) > length(best))[..., None], row, best)
    return unit(xp.where(best[..., 3:] < 0, -best, best))


def quat_xyzw_to_6d(quat_xyzw: Tensor) -> Tensor:
    """Turn quaternions into the 6d format.

    Args:
        quat_xyzw: (..., 4) quaternions.

    Returns:
        (..., 6), the first column of the rotation matrix and then the second.
    """
    matrix = quat_xyzw_to_matrix(quat_xyzw)
    return join(matrix[..., 0], matrix[..., 1])


def rotation_6d_to_quat_xyzw(rotation_6d: Tensor) -> Tensor:
    """Turn the 6d format into quaternions.

    Args:
        rotation_6d: (..., 6), two columns that need not be orthonormal.

    Returns:
        (..., 4) of unit length, with w >= 0.
    """
    x = unit(rotation_6d[..., :3])
    y = floating(rotation_6d[..., 3:])
    y = unit(y - (x * y).sum(-1)[..., None] * x)
    z = x[..., [1, 2, 0]] * y[..., [2, 0, 1]] - x[..., [2, 0, 1]] * y[..., [1, 2, 0]]
    return matrix_to_quat_xyzw(namespace(x).stack([x, y, z], -1))


def compose(second: Tensor, first: Tensor) -> Tensor:
    """The rotation `first` followed by `second`."""
    x, y, z, w = (second[..., i] for i in range(4))
    a, b, c, d = (first[..., i] for i in range(4))
    parts = [
        w * a + x * d + y * c - z * b,
        w * b - x * c + y * d + z * a,
        w * c + x * b - y * a + z * d,
        w * d - x * a - y * b - z * c,
    ]
    return namespace(first).stack(parts, -1)


def inverse(quat_xyzw: Tensor) -> Tensor:
    return join(-quat_xyzw[..., :3], quat_xyzw[..., 3:])


def rotation_angle(a: Tensor, b: Tensor) -> Tensor:
    """Measure the angle between two rotations.

    Args:
        a: (..., 4) quaternions.
        b: (..., 4) quaternions with their components in the same order.

    Returns:
        (...) radians, from 0 to pi.
    """
    a = unit(a)
    b = unit(b)
    xp = namespace(a)
    minus = length(a - b)
    plus = length(a + b)
    return 4 * xp.arctan2(xp.minimum(minus, plus), xp.maximum(minus, plus))


def rotation_vector(start: Tensor, end: Tensor) -> Tensor:
    """(..., 3): world axis times angle of the shortest rotation from `start` to `end`."""
    q = compose(unit(end), inverse(unit(start)))
    xp = namespace(q)
    q = xp.where(q[..., 3:] < 0, -q, q)
    sine = length(q[..., :3])
    return q[..., :3] * (2 * xp.arctan2(sine, q[..., 3]) / sine.clip(1e-12))[..., None]


def slerp(a: Tensor, b: Tensor, fraction: Tensor) -> Tensor:
    """Turn from one rotation towards another, the short way and at constant speed.

    Args:
        a: (..., 4) quaternions at the start.
        b: (..., 4) quaternions at the end.
        fraction: (...), from 0 at the start to 1 at the end.

    Returns:
        (..., 4) of unit length.
    """
    a = unit(a)
    b = unit(b)
    xp = namespace(a)
    b = xp.where((a * b).sum(-1)[..., None] < 0, -b, b)
    half = (rotation_angle(a, b) / 2).clip(1e-6)[..., None]
    t = like(fraction, a)[..., None]
    return unit(xp.sin((1 - t) * half) * a + xp.sin(t * half) * b)
