"""The training step: many batches in one graph call, fused Adam, and nothing else per step."""

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from swarmlens_core.pictures import Pixels

# Keras's defaults for Adam.
_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-7


class Trainer:
    """Gives the updates of `network.fit` with Adam and cross-entropy."""

    def __init__(self, network: keras.Model, batch_size: int, learning_rate: float) -> None:
        self._network = network
        self._batch_size = batch_size
        self._learning_rate = learning_rate
        self._weights = [weight.value for weight in network.trainable_weights]
        self._means, self._squares = (
            [tf.Variable(np.zeros(weight.shape, np.float32)) for weight in self._weights]
            for _ in range(2)
        )
        self._steps = 0
        images = tf.TensorSpec(network.input_shape, tf.uint8)
        classes, step = tf.TensorSpec([None], tf.int32), tf.TensorSpec([], tf.float32)
        self._train = tf.function(self._all_steps, autograph=False).get_concrete_function(
            images, classes, step
        )
        self._predict = tf.function(network, autograph=False).get_concrete_function(images)

    def train(self, images: Pixels, classes: NDArray[np.int32]) -> bool:
        """One step for each batch, in order; the last may be short. False if it diverged."""
        loss = self._train(*map(tf.constant, (images, classes, np.float32(self._steps))))
        self._steps += -(-len(images) // self._batch_size)
        return bool(np.isfinite(loss))

    def logits(self, images: Pixels) -> NDArray[np.float32]:
        return np.asarray(self._predict(tf.constant(images)))

    def _all_steps(self, images: tf.Tensor, classes: tf.Tensor, steps: tf.Tensor) -> tf.Tensor:
        def next_batch(start: tf.Tensor, steps: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, ...]:
            end = start + self._batch_size
            return end, steps + 1, self._step(images[start:end], classes[start:end], steps + 1)

        count = tf.size(classes)
        *_, last_loss = tf.while_loop(
            lambda start, *_: start < count, next_batch, (0, steps, 0.0), parallel_iterations=1
        )
        return last_loss

    def _step(self, images: tf.Tensor, classes: tf.Tensor, number: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            logits = self._network(images, training=True)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(classes, logits))
        gradients = tape.gradient(loss, self._weights)
        rates = {
            "beta1_power": _BETA_1**number,
            "beta2_power": _BETA_2**number,
            "lr": tf.constant(self._learning_rate),
            "beta1": tf.constant(_BETA_1),
            "beta2": tf.constant(_BETA_2),
            "epsilon": tf.constant(_EPSILON),
        }
        # An update in place must wait for every gradient, or it copies the weights that they hold.
        with tf.control_dependencies(gradients):
            for weight, mean, square, gradient in zip(
                self._weights, self._means, self._squares, gradients, strict=True
            ):
                tf.raw_ops.ResourceApplyAdam(
                    var=weight.handle, m=mean.handle, v=square.handle, grad=gradient, **rates
                )
        return loss
