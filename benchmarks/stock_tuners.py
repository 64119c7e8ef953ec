"""The peers of tuners.py: KerasTuner's Hyperband, or Optuna's TPE with Hyperband pruning.

Both tune a small batch-normalised network on stock Keras, with nothing of swarmlens.
"""

import json
import sys
import tempfile
import time
from contextlib import suppress

import keras
import numpy as np

CHOICES = {"filters": (16, 32, 48), "layers": (1, 2), "batch": (32, 64, 128), "shift": (0.0, 0.1)}
RATES = (3e-4, 1e-2)


class OutOfTime(BaseException):
    """Not an Exception, which the tuners would take for one failed trial."""


def build(values: dict, data: dict[str, np.ndarray]) -> keras.Model:
    layers = [keras.Input(data["train"].shape[1:]), keras.layers.Rescaling(1 / 64, -2)]
    if shift := values["shift"]:
        layers += [
            keras.layers.RandomFlip("horizontal"),
            keras.layers.RandomTranslation(shift, shift),
        ]
    for stage in range(3):
        for _ in range(values["layers"]):
            layers += [
                keras.layers.Conv2D(values["filters"] << stage, 3, padding="same", use_bias=False),
                keras.layers.BatchNormalization(momentum=0.9),
                keras.layers.ReLU(),
            ]
        layers.append(keras.layers.MaxPooling2D())
    classes = int(data["train_classes"].max()) + 1
    layers += [keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(classes, "softmax")]
    model = keras.Sequential(layers)
    optimiser = keras.optimizers.Adam(values["rate"])
    model.compile(
        optimiser, "sparse_categorical_crossentropy", metrics=["accuracy"], steps_per_execution=16
    )
    return model


class Record(keras.callbacks.Callback):
    """Keeps the best epoch of any trial, and ends the search with the first epoch past its time."""

    def __init__(self, seconds: float) -> None:
        super().__init__()
        self.began, self.seconds = time.monotonic(), seconds
        self.curve: list[tuple[float, float]] = []
        self.best = (0.0, 0.0)

    def __deepcopy__(self, memo: dict) -> "Record":  # KerasTuner copies its callbacks
        return self

    def on_epoch_end(self, epoch: int, logs: dict) -> None:
        if (score := (logs["val_accuracy"], -logs["val_loss"])) > self.best:
            self.best, self.winner = score, (self.model, self.model.get_weights())
        self.curve.append((time.monotonic() - self.began, self.best[0]))
        if self.curve[-1][0] > self.seconds:
            raise OutOfTime


def fit(model: keras.Model, batch: int, data: dict[str, np.ndarray], **options: object) -> object:
    validation = data["validation"], data["validation_classes"]
    options |= {"validation_data": validation, "verbose": 0}
    return model.fit(data["train"], data["train_classes"], batch, **options)


def with_keras_tuner(data: dict[str, np.ndarray], epochs: int, record: Record) -> None:
    import keras_tuner

    class Space(keras_tuner.HyperModel):
        def build(self, hp: keras_tuner.HyperParameters) -> keras.Model:
            values = {name: hp.Choice(name, list(some)) for name, some in CHOICES.items()}
            return build(values | {"rate": hp.Float("rate", *RATES, sampling="log")}, data)

        def fit(
            self, hp: keras_tuner.HyperParameters, model: keras.Model, **options: object
        ) -> object:
            return fit(model, hp["batch"], data, **options)

    with tempfile.TemporaryDirectory() as folder:
        tuner = keras_tuner.Hyperband(
            Space(), "val_accuracy", epochs, hyperband_iterations=100, seed=0, directory=folder
        )
        tuner.search(callbacks=[record], verbose=0)


def with_optuna(data: dict[str, np.ndarray], epochs: int, record: Record) -> None:
    import optuna

    def objective(trial: optuna.Trial) -> float:
        def prune(epoch: int, logs: dict) -> None:
            trial.report(logs["val_accuracy"], epoch + 1)
            if trial.should_prune():
                raise optuna.TrialPruned

        values = {name: trial.suggest_categorical(name, some) for name, some in CHOICES.items()}
        model = build(values | {"rate": trial.suggest_float("rate", *RATES, log=True)}, data)
        callbacks = [record, keras.callbacks.LambdaCallback(on_epoch_end=prune)]
        history = fit(model, values["batch"], data, epochs=epochs, callbacks=callbacks)
        return max(history.history["val_accuracy"])

    sampler, pruner = optuna.samplers.TPESampler(seed=0), optuna.pruners.HyperbandPruner(1, epochs)
    study = optuna.create_study(
        study_name="peer", direction="maximize", sampler=sampler, pruner=pruner
    )
    study.optimize(objective)


if __name__ == "__main__":
    tuner, file, seconds, epochs = sys.argv[1:]
    keras.utils.set_random_seed(0)
    arrays, record = dict(np.load(file)), Record(float(seconds))
    with suppress(OutOfTime):
        {"KerasTuner": with_keras_tuner, "Optuna": with_optuna}[tuner](arrays, int(epochs), record)
    model, weights = record.winner
    model.set_weights(weights)
    test = model.evaluate(arrays["test"], arrays["test_classes"], verbose=0)[1]
    print(json.dumps({"curve": record.curve, "test": test}))
