"""Feed PyTorch from a store. Needs the extra `torch`."""

from peract2_zarr.messages.extras import require

require("torch")

from peract2_zarr.recipe import Recipe  # noqa: E402
from peract2_zarr.training.dataset import KeyframeDataset  # noqa: E402
from peract2_zarr.training.loader import Loader, make_loader  # noqa: E402
from peract2_zarr.training.normaliser import Normaliser  # noqa: E402

__all__ = ["KeyframeDataset", "Loader", "Normaliser", "Recipe", "make_loader"]
