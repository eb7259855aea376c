#!/usr/bin/env python3
"""List or plot a source's keyframes: the same as `peract2-zarr keyframes`."""

import sys

from peract2_zarr.cli import main

if __name__ == "__main__":
    sys.exit(main(["keyframes", *sys.argv[1:]]))
