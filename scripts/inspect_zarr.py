#!/usr/bin/env python3
"""Show what a store holds: the same as `peract2-zarr info`."""

import sys

from peract2_zarr.cli import main

if __name__ == "__main__":
    sys.exit(main(["info", *sys.argv[1:]]))
