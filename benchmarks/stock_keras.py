"""The peer of training_speed.py: a plain `model.fit` loop, with nothing of swarmlens."""

import json
import sys
import time

import keras
import numpy as np


def build(candidate: dict[str, int]) -> keras.Model:
    layers = [keras.Input((100, 100, 3))]
    for layer in range(1, candidate["conv_layers"] + 1):
        filters = candidate[f"filters_{layer}"]
        layers.append(keras.layers.Conv2D(filters, 3, padding="same", activation="relu"))
        layers.append(keras.layers.MaxPooling2D(3, padding="same"))
    layers.append(keras.layers.Flatten())
    for layer in range(1, candidate["dense_layers"] + 1):
        layers.append(keras.layers.Dense(candidate[f"neurons_{layer}"], activation="relu"))
    return keras.Sequential([*layers, keras.layers.Dense(3, activation="softmax")])


def train(candidate: dict[str, int], arrays: dict[str, np.ndarray]) -> float:
    keras.utils.set_random_seed(candidate["seed"])
    model = build(candidate)
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    batch, epochs = candidate["batch_size"], candidate["epochs"]
    model.fit(arrays["train"], arrays["train_classes"], batch, epochs, verbose=0)
    return float(model.evaluate(arrays["validation"], arrays["validation_classes"], verbose=0)[1])


if __name__ == "__main__":
    data = dict(np.load(sys.argv[1]))
    began = time.monotonic()
    accuracies = [train(candidate, data) for candidate in json.loads(sys.argv[2])]
    print(json.dumps({"seconds": time.monotonic() - began, "accuracies": accuracies}))
