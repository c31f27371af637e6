"""Fine-tuning and prediction by the official package."""

import contextlib
import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf
from numpy.typing import NDArray
from proteinbert import FinetuningModelGenerator, OutputSpec, OutputType, finetune
from proteinbert.conv_and_global_attention_model import get_model_with_hidden_layers_as_outputs

from ..datasets.labels import Dataset
from ..datasets.metrics import score_by_length
from ..datasets.splits import Splits
from ..spec.head import Head, new_head
from ..spec.tasks import Task
from ..spec.tokens import padded_length
from ..training import schedule
from ..training.recipe import Recipe, Stage
from ..training.schedule import Epoch
from .official import Official


def official_callbacks() -> list[Any]:
    """As in the authors' notebooks."""
    return [
        tf.keras.callbacks.ReduceLROnPlateau(
            patience=1, factor=schedule.PLATEAU_FACTOR, min_lr=schedule.MIN_LR
        ),
        tf.keras.callbacks.EarlyStopping(
            patience=schedule.STOP_PATIENCE, restore_best_weights=True
        ),
    ]


def train_and_score(
    official: Official,
    splits: Splits,
    recipe: Recipe,
    on_step: Callable[[Stage, float], object],
    on_epoch: Callable[[Epoch], object],
) -> dict[str, Any]:
    """A recipe that does not shuffle is in lockstep with the port."""
    tf.keras.utils.set_random_seed(recipe.seed)
    task, spec = splits.task, output_spec(splits.task)
    generator = _Generator(
        official.generator,
        spec,
        pretraining_model_manipulation_function=get_model_with_hidden_layers_as_outputs,
        dropout_rate=recipe.dropout,
    )
    if not recipe.shuffle:
        generator.lockstep_head = new_head(
            official.weights.config, task, recipe.seq_len, recipe.seed
        )
    generator.reporter = _Reporter(recipe.stages(), on_step, on_epoch)
    with contextlib.redirect_stdout(sys.stderr):  # the package logs to stdout
        finetune(
            generator,
            official.encoder,
            spec,
            *as_series(splits.train, task),
            *as_series(splits.valid, task),
            seq_len=recipe.seq_len,
            batch_size=recipe.batch_size,
            max_epochs_per_stage=recipe.max_epochs,
            lr=recipe.lr,
            begin_with_frozen_pretrained_layers=recipe.head_stage,
            lr_with_frozen_pretrained_layers=recipe.head_lr,
            n_final_epochs=recipe.final_epochs,
            final_seq_len=2 * recipe.seq_len,
            final_lr=recipe.final_lr,
            callbacks=[generator.reporter, *official_callbacks()],
        )
    test = splits.test or splits.valid
    # Not evaluate_by_len, which fails if some length between two others has no records.
    seq_lens = [padded_length(len(seq), "auto", recipe.seq_len) for seq in test.seqs]
    predictions: dict[int, NDArray[Any]] = {}
    for seq_len in set(seq_lens):
        chosen = [i for i, length in enumerate(seq_lens) if length == seq_len]
        inputs = official.encode([test.seqs[i] for i in chosen], seq_len)
        batch_size = max(recipe.batch_size * recipe.seq_len // seq_len, 1)
        outputs = generator.create_model(seq_len).predict(inputs, batch_size, verbose=0)
        for i, output in zip(chosen, outputs, strict=True):
            predictions[i] = output[1 : len(test.seqs[i]) + 1] if task.per_residue else output
    return score_by_length(task, test, [predictions[i] for i in range(len(test))], seq_lens)


def output_spec(task: Task) -> Any:
    labels = list(range(len(task.classes))) if task.classes else None
    return OutputSpec(OutputType(task.per_residue, task.kind), labels)


def as_series(data: Dataset, task: Task) -> tuple[Any, Any]:
    """Sequences and labels as the official package takes them."""
    if task.per_residue:
        labels = [[str(int(label)) for label in target] for target in data.targets]
        return pd.Series(data.seqs), pd.Series(labels)
    return pd.Series(data.seqs), pd.Series(np.array(data.targets))


class _Generator(FinetuningModelGenerator):
    """The official one. In lockstep, what it would leave to chance is fixed."""

    lockstep_head: Head | None = None
    reporter: "_Reporter"

    def train(self, train_set: Any, *arguments: Any, **options: Any) -> None:
        self.reporter.n_train = len(train_set[1])
        super().train(train_set, *arguments, **options)
        if self.lockstep_head and options["freeze_pretrained_layers"]:
            # Or stage 2 inherits Adam's state from a dummy step on a randomly initialised network.
            self.optimizer_weights = None

    def create_model(self, seq_len: int, freeze_pretrained_layers: bool = False) -> Any:
        model = super().create_model(seq_len, freeze_pretrained_layers)
        if self.lockstep_head and self.model_weights is None:
            model.layers[-1].set_weights([self.lockstep_head.kernel, self.lockstep_head.bias])
        model.fit = functools.partial(model.fit, shuffle=not self.lockstep_head, verbose=0)
        return model


class _Reporter(tf.keras.callbacks.Callback):
    n_train: int

    def __init__(
        self,
        stages: list[Stage],
        on_step: Callable[[Stage, float], object],
        on_epoch: Callable[[Epoch], object],
    ) -> None:
        super().__init__()
        self._stages, self._on_step, self._on_epoch = iter(stages), on_step, on_epoch
        self._stdout = sys.stdout

    def on_train_begin(self, logs: Any = None) -> None:
        self._stage = next(self._stages)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._lr, self._total = float(self.model.optimizer.lr), 0.0

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        size = self._stage.batch_size
        self._total += logs["loss"] * min(size, self.n_train - batch * size)
        self.model.reset_metrics()  # so that the next loss is one step's, not a running mean
        with contextlib.redirect_stdout(self._stdout):
            self._on_step(self._stage, logs["loss"])

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        loss = self._total / self.n_train
        with contextlib.redirect_stdout(self._stdout):
            self._on_epoch(Epoch(self._stage.name, epoch + 1, self._lr, loss, logs["val_loss"]))
