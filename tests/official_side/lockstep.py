"""Run in .venv-tf: the official fine-tuning of each toy task, and Keras's callbacks alone."""

import json
import sys
from pathlib import Path

import tensorflow as tf

sys.path.insert(0, str(Path(__file__).parents[1]))

import toy_tasks
from proteinbert_pytorch.tf_reference.official import Official
from proteinbert_pytorch.tf_reference.training import train_and_score


def train(kind, per_residue):
    steps, epochs = [], []
    scores = train_and_score(
        official,
        toy_tasks.splits(kind, per_residue),
        toy_tasks.LOCKSTEP,
        lambda stage, loss: steps.append((stage.name, loss)),
        epochs.append,
    )
    return {"steps": steps, "epochs": epochs, "score": scores["score"]}


def follow(losses, lr):
    """The rate after each epoch, and the epoch whose weights are left at the end."""
    model = tf.keras.Sequential([tf.keras.layers.Dense(1, use_bias=False, input_shape=(1,))])
    model.compile(tf.keras.optimizers.legacy.Adam(lr), "mse")
    callbacks = tf.keras.callbacks.CallbackList(
        [
            tf.keras.callbacks.ReduceLROnPlateau(patience=1, factor=0.25, min_lr=1e-5),
            tf.keras.callbacks.EarlyStopping(patience=2, restore_best_weights=True),
        ],
        model=model,
    )
    model.stop_training, rates = False, []
    callbacks.on_train_begin()
    for epoch, loss in enumerate(losses):
        rates.append(float(model.optimizer.lr))
        model.weights[0].assign([[epoch + 1]])
        callbacks.on_epoch_end(epoch, {"val_loss": loss})
        if model.stop_training:
            break
    callbacks.on_train_end()
    return {"rates": rates, "kept": int(model.get_weights()[0].item())}


official = Official(sys.argv[1])
report = {
    "runs": [train(*task) for task in toy_tasks.OFFICIAL_TASKS],
    "schedules": [follow(*case) for case in json.loads(sys.argv[2])],
}
print(json.dumps(report))
