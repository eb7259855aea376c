"""Apply a transform of the world to everything in a batch that has a place in it."""

from peract2_zarr.geometry.backend import Tensor, floating, join, like, namespace
from peract2_zarr.schema import Array
from peract2_zarr.transforms.step import CLOUDS, POINTS, Batch


def moved_points(points: Tensor, world: Array) -> Tensor:
    """(rows, ..., 3) under each row's (4, 4), worked out in the same order for any batch size."""
    matrix = like(world, points).reshape(len(world), *[1] * (points.ndim - 2), 4, 4)
    x, y, z = (points[..., axis : axis + 1] * matrix[..., :3, axis] for axis in range(3))
    return x + y + z + matrix[..., :3, 3]


def move_scene(batch: Batch, world: Array) -> None:
    """Replace the cameras and clouds. Calibration becomes float32, as float16 is too coarse."""
    if "extrinsics" in batch:
        extrinsics = floating(batch["extrinsics"])
        batch["extrinsics"] = like(world[:, None], extrinsics) @ extrinsics
    for name in filter(batch.__contains__, CLOUDS):
        cloud = floating(batch[name])
        move = namespace(cloud).moveaxis
        batch[name] = move(moved_points(move(cloud, 2, -1), world), -1, 2)
    if POINTS in batch:
        points = batch[POINTS]
        batch[POINTS] = join(moved_points(points[..., :3], world), points[..., 3:])
