"""Convert seeded mutations of an episode's files, in a process whose memory can be read off."""

import random
import sys
import tracemalloc
from collections import Counter
from pathlib import Path

from peract2_zarr.conversion.job import Converted, Failed
from peract2_zarr.conversion.plan import make_plans
from peract2_zarr.settings.load import GivenSettings
from peract2_zarr.workers import memory_cap
from tests.factories import change_demo


def mutated(data, chance):
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 1, 2, 8])):
        at = chance.randrange(len(data) or 1)
        data[at : at + chance.choice([0, 1, 1, 1, 9, 10**6])] = chance.choice(
            [
                chance.randbytes(1),
                chance.randbytes(1),
                chance.randbytes(4),
                b"r",
                b"N",
                b"\x7f\xff",
                b"",
            ]
        )
    return data


def main(folder, guard, rounds=300):
    if guard == "memory cap":
        memory_cap.claim_process()
    assert memory_cap.is_usable() == (guard == "memory cap")
    given = GivenSettings.read(None, {})
    (plan,) = make_plans(folder, folder.parent / "unused.zarr", given, None, True)
    chance, outcomes = random.Random(guard), Counter()
    tracemalloc.start()
    # Chance seldom finds the worst damage: a memo index for which the unpickler fills a gigabyte.
    original = (folder / "low_dim_obs.pkl").read_bytes()
    (folder / "low_dim_obs.pkl").write_bytes(b"\x80\x04Nr" + (1 << 26).to_bytes(4, "little") + b".")
    assert isinstance(plan.converter.convert(plan.refs[0]), Failed)
    (folder / "low_dim_obs.pkl").write_bytes(original)
    for protocol, name in [
        (3, "low_dim_obs.pkl"),
        (5, "low_dim_obs.pkl"),
        (4, "low_dim_obs.pkl"),
        (4, "front_depth/depth_0004.png"),
        (4, "variation_descriptions.pkl"),
    ]:
        change_demo(folder, protocol=protocol)
        original = (folder / name).read_bytes()
        for _ in range(rounds):
            (folder / name).write_bytes(mutated(original, chance))
            outcomes[type(plan.converter.convert(plan.refs[0]))] += 1
        (folder / name).write_bytes(original)
    print(outcomes[Converted], outcomes[Failed], tracemalloc.get_traced_memory()[1] >> 20)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], *map(int, sys.argv[3:]))
