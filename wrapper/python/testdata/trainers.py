"""Trains with Hugging Face's Trainer, then with Lightning, and never names jgm."""

import lightning
import torch
from lightning.pytorch.callbacks import TQDMProgressBar
from transformers import Trainer, TrainingArguments


class Line(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)

    def forward(self, x, labels):
        return {"loss": (self.layer(x) - labels).square().mean()}

    def training_step(self, batch):
        loss = self(**batch)["loss"]
        self.log("lit_loss", loss, prog_bar=True)
        return loss

    def validation_step(self, batch):
        self.log("val_loss", self(**batch)["loss"], batch_size=8)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


data = [{"x": x, "labels": 2 * x} for x in torch.rand(32, 1)]
arguments = TrainingArguments(
    "out", max_steps=6, logging_steps=2, report_to=[], save_strategy="no", use_cpu=True
)
Trainer(Line(), arguments, train_dataset=data).train()

batches = torch.utils.data.DataLoader(data, batch_size=8)
lightning.Trainer(
    max_epochs=1,
    log_every_n_steps=2,
    logger=False,
    enable_checkpointing=False,
    callbacks=[TQDMProgressBar()],
).fit(Line(), batches, batches)
