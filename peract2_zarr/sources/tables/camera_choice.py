"""Which of an episode's pictures make which cameras, so that no recorded depth is dropped."""

import dataclasses
import re

from peract2_zarr.messages.text import listing
from peract2_zarr.settings import Settings
from peract2_zarr.sources.robot_file.keys import CameraKeys
from peract2_zarr.sources.robot_file.load import RobotFile
from peract2_zarr.sources.tables.frames import WantedFrames
from peract2_zarr.sources.tables.table import MisfitError, Table

# Words that tell what an array holds, and not whose it is.
_GENERAL = re.compile(r"obs|observations?|vision|images?|depths?|maps?|rgb|colou?rs?")
_WAIVE = "pass `images='rgb'` to convert without depth"


def chosen_cameras(table: Table, file: RobotFile, settings: Settings) -> dict[str, CameraKeys]:
    named = file.form.cameras
    cameras = dict(table.usual_cameras if named is None else named)
    if named is None and not file.arms:
        taken = {camera.rgb for camera in cameras.values()}
        others = [array for array in table.colour_arrays if array not in taken]
        cameras |= {array.replace("/", "."): CameraKeys(rgb=array) for array in others}
    if settings.cameras == ():
        return {}
    if settings.images == "none":
        calibrated = [name for name, camera in cameras.items() if camera.extrinsics is not None]
        return {n: dataclasses.replace(cameras[n], rgb=None, depth=None) for n in calibrated}
    if cameras and not table.picture_arrays:
        raise MisfitError(
            f"It names the camera {listing(cameras)}, but there is no video or other frame. Fetch "
            "them, or pass `images='none'` to convert without."
        )
    if settings.images == "rgb":
        cameras = {
            name: dataclasses.replace(camera, depth=None) for name, camera in cameras.items()
        }
    else:
        cameras = _with_depth(cameras, table, takes_all=named is None)
    if settings.cameras is not None and set(settings.cameras) <= set(cameras):
        cameras = {name: cameras[name] for name in settings.cameras}
    return {name: _with_unit(name, camera, table, settings) for name, camera in cameras.items()}


def _owner(array: str) -> tuple[str, ...]:
    """The same for observation.images.top, observation.depth.top and obs/top_depth."""
    return tuple(
        word for word in re.split(r"[./_-]", array) if not _GENERAL.fullmatch(word.lower())
    )


def _with_depth(
    cameras: dict[str, CameraKeys], table: Table, takes_all: bool
) -> dict[str, CameraKeys]:
    """Depth that no camera names goes to the one whose colour is called like it."""
    cameras = dict(cameras)
    named = {array for camera in cameras.values() for array in (camera.rgb, camera.depth)}
    colour = [array for array in table.picture_arrays if array not in table.depth_arrays]
    for array in table.depth_arrays:
        if array in named:
            continue
        partners = [other for other in colour if _owner(other) == _owner(array)]
        owners = [name for name, camera in cameras.items() if camera.rgb in partners]
        if len(owners) == 1 and cameras[owners[0]].depth is None:
            cameras[owners[0]] = dataclasses.replace(cameras[owners[0]], depth=array)
        elif takes_all and not colour:
            cameras["_".join(_owner(array)) or array] = CameraKeys(depth=array)
        elif not partners or (takes_all and not owners):
            raise MisfitError(
                f"{array} is depth, and its name does not tell whose. Name it as a camera's depth "
                f"under [cameras], or {_WAIVE}."
            )
    return cameras


def _with_unit(name: str, camera: CameraKeys, table: Table, settings: Settings) -> CameraKeys:
    if camera.depth is None or camera.depth_scale is not None:
        return camera
    scale = table.depth_arrays.get(camera.depth) or settings.depth_scale_of(name)
    if scale is None and camera.depth in table.picture_arrays:
        table.frames(
            WantedFrames(camera.depth, "depth", camera, 0)
        )  # Refuses those for which no unit would help.
        raise MisfitError(
            f"{camera.depth} is depth, whose unit is not recorded. Pass `depth_scale=0.001` if it "
            f"is millimetres, or else the metres in one unit. Or {_WAIVE}."
        )
    return dataclasses.replace(camera, depth_scale=scale)
