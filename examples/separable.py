"""A space of your own: small networks of depthwise separable convolutions.

swarmlens-check-space examples/separable.py:Separable
swarmlens search photos --space examples/separable.py:Separable --method guided --trials 30
"""

from keras import layers

from swarmlens_search.families.own import Choice, Integer, KerasSpace, Real


class Separable(KerasSpace):
    # Each name is also a key for --set, as in blocks=2..3 or activation=relu.
    hyperparameters = {  # noqa: RUF012
        "blocks": Integer(1, 4),
        "filters": Choice(8, 16, 32),
        "activation": Choice("relu", "swish"),
        "dropout": Real(0, 0.5),
        "learning_rate": Real(0.001, 0.03, log=True),
    }
    image_size = 48
    epochs = 15

    def build(self, image, values):
        x = layers.Conv2D(values["filters"], 3, strides=2, padding="same")(image)
        for block in range(values["blocks"]):
            x = layers.SeparableConv2D(values["filters"] << block, 3, padding="same")(x)
            x = layers.BatchNormalization()(x)
            x = layers.Activation(values["activation"])(x)
            x = layers.MaxPooling2D(padding="same")(x)
        # swarmlens adds the output layer to these features.
        return layers.Dropout(values["dropout"])(layers.GlobalAveragePooling2D()(x))
