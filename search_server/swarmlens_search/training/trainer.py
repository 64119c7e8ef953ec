"""The training step: many batches in one graph call, a fused optimiser, and nothing else."""

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from swarmlens_core.pictures import Pixels
from swarmlens_search.spaces.space import Candidate
from swarmlens_search.training.optimisers import optimiser_for


class Trainer:
    """Gives the updates of `network.fit` with cross-entropy and the candidate's optimiser."""

    def __init__(self, network: keras.Model, candidate: Candidate, steps: int) -> None:
        self._network = network
        self._batch_size = candidate.batch_size
        self._weights = [weight.value for weight in network.trainable_weights]
        self._optimiser = optimiser_for(candidate, network, steps)
        self._steps = 0
        images = tf.TensorSpec(network.input_shape, tf.uint8)
        classes, step = tf.TensorSpec([None], tf.int32), tf.TensorSpec([], tf.float32)
        self._train = tf.function(self._all_steps, autograph=False).get_concrete_function(
            images, classes, step
        )
        self._predict = tf.function(network, autograph=False).get_concrete_function(images)

    def train(self, images: Pixels, classes: NDArray[np.int32]) -> float:
        """One step for each batch, in order; the last may be short. Returns their mean loss."""
        total = self._train(*map(tf.constant, (images, classes, np.float32(self._steps))))
        steps = -(-len(images) // self._batch_size)
        self._steps += steps
        return float(total) / steps

    def logits(self, images: Pixels) -> NDArray[np.float32]:
        return np.asarray(self._predict(tf.constant(images)))

    def _all_steps(self, images: tf.Tensor, classes: tf.Tensor, steps: tf.Tensor) -> tf.Tensor:
        def next_batch(
            start: tf.Tensor, steps: tf.Tensor, total: tf.Tensor
        ) -> tuple[tf.Tensor, ...]:
            end = start + self._batch_size
            loss = self._step(images[start:end], classes[start:end], steps + 1)
            return end, steps + 1, total + loss

        count = tf.size(classes)
        *_, total_loss = tf.while_loop(
            lambda start, *_: start < count, next_batch, (0, steps, 0.0), parallel_iterations=1
        )
        return total_loss

    def _step(self, images: tf.Tensor, classes: tf.Tensor, number: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            logits = self._network(images, training=True)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(classes, logits))
        gradients = tape.gradient(loss, self._weights)
        # An update in place must wait for every gradient, or it copies the weights that they hold.
        with tf.control_dependencies([gradient for gradient in gradients if gradient is not None]):
            self._optimiser.apply(gradients, number)
        return loss
