"""Robot demonstrations from RLBench, LeRobot and HDF5 as keyframe Zarr datasets.

The public names are those in `__all__` here and in `training`, `transforms`, `geometry`,
`keyframes` and `export`. `__init__.pyi` lists them, and each is imported on first use.
"""

import lazy_loader

__version__ = "0.2.0"

__getattr__, _, _names = lazy_loader.attach_stub(__name__, __file__)
# Without the subpackages, since `import *` and `help` have to work where torch is absent.
__all__ = sorted({*_names} - {"export", "geometry", "keyframes", "training", "transforms"})


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
