"""A loss that weighs every class the same."""

import numpy as np
import tensorflow as tf

from swarmlens_search.families.training.trainer import Loss


def balanced_loss(shares: np.ndarray, smoothing: float) -> Loss:
    """It takes the probabilities that are wanted, and not classes.

    With each class's share added to its logit here, the network itself learns to ignore them.
    """
    # A class that fine-tuning lacks drops out of the loss, and so is not unlearnt.
    offsets = np.log(np.maximum(shares, 1e-12))

    def loss(targets: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        # Smoothing towards equal shares would teach it to prefer the rare classes.
        targets = targets * (1 - smoothing) + smoothing * shares
        return tf.nn.softmax_cross_entropy_with_logits(targets, logits + offsets)

    return loss
