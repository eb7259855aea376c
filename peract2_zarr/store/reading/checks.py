"""What some uses need of a store's arrays."""

from typing import TYPE_CHECKING

from peract2_zarr.messages.errors import DataError, UsageError
from peract2_zarr.messages.text import listing
from peract2_zarr.store.reading.structure import misshapen_arrays

if TYPE_CHECKING:
    from peract2_zarr.store.reading.store import Store


def check_axes(store: "Store", *names: str) -> None:
    """Raise unless those of the arrays that exist have the documented axes, and agree."""
    specs = {name: store._table.spec(name) for name in names if store._holds(name)}
    known = {"camera": len(store.metadata.cameras), "hand": store.hands}
    for fault in misshapen_arrays(specs, known):
        raise DataError(
            f"{store.path}: {fault.place} does not fit the format or the other arrays: "
            f"{fault.message}. Correct it with zarr, or leave it out with `arrays=`."
        )


def check_for_clouds(store: "Store") -> None:
    """Raise unless each chosen camera can be made a point cloud of."""
    blind = store._cameras_without("extrinsics")
    if blind:
        others = [camera for camera in store.cameras if camera not in blind]
        raise UsageError(
            f"{store.path} has no calibration for {listing(blind)}, so that has no point cloud. "
            f"Choose `cameras={others}`, or use SamplePoints, which takes what there is."
        )
