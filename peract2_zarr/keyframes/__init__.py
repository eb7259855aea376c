"""Pure rules that turn an episode into keyframes, each with its reasons."""

from peract2_zarr.keyframes.detect import Keyframe, Rule, find_keyframes

__all__ = ["Keyframe", "Rule", "find_keyframes"]
