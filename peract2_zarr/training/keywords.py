"""Advice for keywords that belong to torch's `DataLoader`, or only to `make_loader`."""

from collections.abc import Iterable

from peract2_zarr.messages.errors import UsageError

_THREADS = "make_loader uses threads, not worker processes: leave it out, or pass threads="
_ADVICE = {
    **dict.fromkeys(("num_workers", "persistent_workers", "worker_init_fn"), _THREADS),
    **dict.fromkeys(("multiprocessing_context", "timeout", "in_order"), _THREADS),
    **dict.fromkeys(("sampler", "batch_sampler"), "pass weights=, balance_tasks= or rank= instead"),
    "prefetch_factor": "pass prefetch= instead",
    "generator": "pass seed= instead",
    "collate_fn": "batches come collated; augment= and transform= can change them",
    "pin_memory_device": "pass pin_memory= alone",
}


def refuse_dataloader_arguments(names: Iterable[str]) -> None:
    for name in filter(_ADVICE.__contains__, names):
        raise UsageError(
            f"{name} is an argument of torch's DataLoader. Here, {_ADVICE[name]}. To use it as it "
            f"is, write DataLoader(KeyframeDataset(path), {name}=...)."
        )


def refuse_sampling_arguments(names: Iterable[str]) -> None:
    for name in names:
        if name in ("weights", "store_weights", "balance_tasks"):
            raise UsageError(
                f"{name} decides which rows are drawn, which a dataset does not. Pass it to "
                "make_loader, or give your DataLoader a WeightedRandomSampler."
            )
