"""Record demonstrations in MuJoCo, convert them, train a policy, and evaluate it live."""

import argparse
import time
from pathlib import Path
from typing import get_args

import torch

import peract2_zarr
from examples.lift.demonstrations import Gripper, Style, demonstrate, write_store
from examples.lift.execution import EARLIER_RULES, replay
from examples.lift.policy import attempt, train
from examples.lift.scene import Scene

_FIRST_NEW_PLACEMENT = 1_000_000


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m examples.lift",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--out", type=Path, default=Path("data/lift.zarr"), help="the store, which is replaced")
    add("--style", choices=get_args(Style), default="noisy", help="of the demonstrations")
    add("--gripper", choices=get_args(Gripper), default="continuous", help="what is recorded")
    add("--preset", default="default", help="the keyframe preset")
    add("--earlier-rules", action="store_true", help="use version 1 of the default, to compare")
    add("--demos", type=int, default=100, help="how many to record")
    add("--steps", type=int, default=2000, help="of training")
    add("--trials", type=int, default=50, help="how many new placements to evaluate on")
    add("--seed", type=int, default=0, help="decides the demonstrations and the training")
    return parser.parse_args()


def main() -> None:
    options, scene, start = parse(), Scene(), time.perf_counter()
    torch.set_num_threads(1)  # The loader's threads need the other cores.
    torch.set_flush_denormal(True)  # A sharp softmax is full of them, and they are slow.

    first = options.seed * options.demos
    placements = range(first, first + options.demos)
    recorded = [demonstrate(scene, at, options.style, options.gripper) for at in placements]
    kept = [demonstration for demonstration in recorded if demonstration.succeeded]
    print(f"Recorded {len(recorded)} demonstrations, of which {len(kept)} succeeded.", flush=True)

    rules = EARLIER_RULES if options.earlier_rules else {}
    store = write_store(scene, kept, options.out, preset=options.preset, keyframes=rules)
    print(f"Wrote {len(peract2_zarr.open_store(store))} rows to {store}.", flush=True)
    replayed = replay(scene, store, [demonstration.placement for demonstration in kept])
    print(f"The stored targets alone lift the pot in {replayed} of {len(kept)}.", flush=True)

    policy, recipe = train(store, options.steps, options.seed)
    adapter = peract2_zarr.PolicyAdapter(recipe)
    binary = options.gripper == "binary"
    new = range(_FIRST_NEW_PLACEMENT, _FIRST_NEW_PLACEMENT + options.trials)
    lifted = sum(attempt(scene, placement, policy, adapter, binary) for placement in new)
    print(f"The policy lifts it in {lifted} of {options.trials} new placements.")
    print(f"Took {time.perf_counter() - start:.0f} s.")


if __name__ == "__main__":
    try:
        main()
    except peract2_zarr.Peract2ZarrError as error:
        raise SystemExit(f"error: {error}") from None
