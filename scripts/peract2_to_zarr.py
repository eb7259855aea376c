#!/usr/bin/env python3
"""Make the published PerAct2 stores: a drop-in for 3D FlowMatch Actor's script of this name."""

import argparse
import sys

from peract2_zarr.cli import main

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other options are passed to `peract2-zarr convert`."
    )
    parser.add_argument("--root", required=True, help="holds train and val, unpacked or squashfs")
    parser.add_argument("--tgt", required=True, help="gets train.zarr, val.zarr, instructions.json")
    options, others = parser.parse_known_args()
    fixed = ["--preset", "3dfa", "--splits", "train", "val"]
    sys.exit(main(["convert", options.root, "-o", options.tgt, *fixed, *others]))
