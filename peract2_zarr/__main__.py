"""`python -m peract2_zarr`."""

import sys

from peract2_zarr.cli import main

if __name__ == "__main__":
    sys.exit(main())
