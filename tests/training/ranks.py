"""One rank of a run under a real trainer: `ranks.py TRAINER STORE FOLDER`. It prints its rows."""

import json
import os
import sys
import warnings
from pathlib import Path

import torch

from peract2_zarr.training import make_loader
from peract2_zarr.transforms import RandomRigid

EPOCHS = 3


def loader_of(store):
    return make_loader(store, 3, arrays=["action"], augment=RandomRigid(), normalise="quantile")


def lightning(store, folder):
    import lightning as L
    from lightning.pytorch.callbacks import ModelCheckpoint

    class Model(L.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer, self.seen, self.validated = torch.nn.Linear(8, 1), [], 0

        def training_step(self, batch):
            self.seen.append(batch["action"].flatten().tolist())
            return self.layer(batch["action"]).mean()

        def validation_step(self, batch):
            self.validated += len(batch["action"])

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    environment = dict(os.environ)

    def fit(callbacks=(), checkpoint=None):
        os.environ.update(environment)  # Lightning clears it when a run ends.
        model, loader = Model(), loader_of(store)
        if os.environ["RANK"] == "0":
            next(iter(loader))
        quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        trainer = L.Trainer(
            accelerator="cpu",
            devices=int(os.environ["WORLD_SIZE"]),
            max_epochs=EPOCHS,
            callbacks=list(callbacks),
            enable_checkpointing=bool(callbacks),
            **quiet,
        )
        val = make_loader(store, 3, shuffle=False, recipe=loader.recipe)
        trainer.fit(model, loader, val, ckpt_path=checkpoint)
        if checkpoint is None:  # Before the first epoch, Lightning tries two batches.
            assert model.validated == 2 * 3 + EPOCHS * 18 // trainer.world_size
        return model.seen

    default = ModelCheckpoint(folder, "epoch_{step}", save_top_k=-1)
    each_step = ModelCheckpoint(folder, "step_{step}", save_top_k=-1, every_n_train_steps=1)
    whole = fit([default, each_step])
    return whole, {path.stem: fit(checkpoint=path) for path in sorted(folder.glob("*.ckpt"))}


def accelerate(store, folder):
    from accelerate import Accelerator
    from accelerate.utils import send_to_device

    def fit(checkpoint=None):
        accelerator, loader, seen = Accelerator(cpu=True), loader_of(store), []
        model, loader = accelerator.prepare(torch.nn.Linear(8, 1), loader)
        accelerator.register_for_checkpointing(loader)
        if accelerator.is_main_process:
            next(iter(loader))
        if checkpoint:
            accelerator.load_state(checkpoint)
        for _ in range(loader.state_dict()["epoch"], EPOCHS):
            for batch in loader:
                batch = send_to_device(batch, accelerator.device, non_blocking=True)
                seen.append(batch["action"].flatten().tolist())
                accelerator.backward(model(batch["action"]).mean())
                if not checkpoint:
                    accelerator.save_state(folder / f"step_step={len(seen)}")
        accelerator.wait_for_everyone()
        return accelerator, seen

    accelerator, whole = fit()
    gathered = []
    for batch in make_loader(store, 4, False, episodes=[0, 1, 2], even_batches=True):
        steps, are_real = accelerator.gather_for_metrics((batch["frame_id"], batch["row_mask"]))
        gathered += steps[are_real].tolist()
    assert sorted(gathered) == [0, 0, 0, 4, 4, 4, 7, 7, 7], gathered
    return whole, {path.name: fit(path)[1] for path in sorted(folder.glob("step*"))}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    trainer, store, folder = sys.argv[1:]
    found = {"lightning": lightning, "accelerate": accelerate}[trainer](store, Path(folder))
    print(json.dumps(found))
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()
