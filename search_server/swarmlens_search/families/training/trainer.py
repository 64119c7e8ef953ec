"""The training step: many batches in one graph call, a fused optimiser, and nothing else."""

from collections.abc import Callable
from math import ceil

import keras
import numpy as np
import tensorflow as tf

from swarmlens_core.pictures import Pixels
from swarmlens_search.families.training.optimisers import Moment, Optimiser
from swarmlens_search.families.worker_jobs import Logits

# A loss takes labels and logits, and gives a value for each image.
Loss = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]

_PIXELS_PER_PREDICTION = 320_000


class Trainer:
    """Gives the updates of `network.fit`. With several `threads`, each takes part of a batch.

    A label is the number of a class or, with `takes_targets`, a probability for each class.
    """

    def __init__(
        self,
        network: keras.Model,
        optimiser: Optimiser,
        batch_size: int,
        loss: Loss = tf.nn.sparse_softmax_cross_entropy_with_logits,
        threads: int = 1,
        *,
        takes_targets: bool = False,
    ) -> None:
        self._network, self._optimiser, self._loss = network, optimiser, loss
        self._batch_size, self._threads = batch_size, threads
        self._weights = [weight.value for weight in network.trainable_weights]
        self._steps = 0
        images = tf.TensorSpec(network.input_shape, tf.uint8)
        classes, number = tf.TensorSpec([None], tf.int32), tf.TensorSpec([], tf.float32)
        labels = tf.TensorSpec(network.output_shape, tf.float32) if takes_targets else classes
        self._train = tf.function(self._all_steps, autograph=False).get_concrete_function(
            images, labels, number, number, number
        )
        self._predict = tf.function(network, autograph=False).get_concrete_function(images)

    def train(
        self, images: Pixels, labels: np.ndarray, span: tuple[float, float] = (0, 1)
    ) -> float:
        """Takes a step a batch, over this span of the schedule, and returns the mean loss."""
        steps = ceil(len(images) / self._batch_size)
        numbers = np.array([self._steps, span[0], (span[1] - span[0]) / steps], np.float32)
        total = self._train(*map(tf.constant, (images, labels, *numbers)))
        self._steps += steps
        return float(total) / steps

    def settle_moments(self, images: Pixels, least_steps: int) -> None:
        """After fewer steps than that, batch norm's moving moments lag far behind the weights.

        They are then replaced by the moments of these images. No training may follow.
        """
        if 0 < self._steps < least_steps:
            for layer in self._network.layers:
                layer.tracks_moments = True
                getattr(layer, "normalisation", layer).momentum = 0.0
            self._network(tf.constant(images), training=True)

    def logits(self, images: Pixels) -> Logits:
        size = max(1, _PIXELS_PER_PREDICTION // (images.shape[1] * images.shape[2]))
        pieces = (images[start : start + size] for start in range(0, len(images), size))
        return np.concatenate([self._predict(tf.constant(piece)) for piece in pieces])

    def _all_steps(
        self,
        images: tf.Tensor,
        labels: tf.Tensor,
        steps_before: tf.Tensor,
        progress: tf.Tensor,
        stride: tf.Tensor,
    ) -> tf.Tensor:
        def next_batch(
            start: tf.Tensor, steps: tf.Tensor, total: tf.Tensor
        ) -> tuple[tf.Tensor, ...]:
            end = start + self._batch_size
            moment = Moment(steps_before + steps + 1, progress + (steps + 0.5) * stride, stride)
            return end, steps + 1, total + self._step(images[start:end], labels[start:end], moment)

        count = tf.shape(labels)[0]
        *_, total_loss = tf.while_loop(
            lambda start, *_: start < count, next_batch, (0, 0.0, 0.0), parallel_iterations=1
        )
        return total_loss

    def _step(self, images: tf.Tensor, labels: tf.Tensor, moment: Moment) -> tf.Tensor:
        # Whole parts of a batch scale better than threads within each small operation.
        share, losses = ceil(self._batch_size / self._threads), []
        with tf.GradientTape() as tape:
            for start in range(0, self._batch_size, share):
                for layer in self._network.layers:
                    layer.tracks_moments = not start
                logits = self._network(images[start : start + share], training=True)
                losses.append(self._loss(labels[start : start + share], logits))
            loss = tf.reduce_mean(tf.concat(losses, 0))
        gradients = tape.gradient(loss, self._weights)
        # An update in place must wait for every gradient, or it copies the weights that they hold.
        with tf.control_dependencies([gradient for gradient in gradients if gradient is not None]):
            self._optimiser.apply(gradients, moment)
        return loss
