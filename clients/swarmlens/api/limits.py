"""Limits and defaults that clients and servers share."""

MIB = 1024 * 1024

MAX_IMAGE_BYTES = 64 * MIB
MAX_MESSAGE_BYTES = MAX_IMAGE_BYTES + 4 * MIB
MAX_IMAGE_PIXELS = 250_000_000
MAX_DATASET_IMAGES = 2_000_000
MAX_DATASET_BYTES = 256 * 1024 * MIB
MAX_CLASSES = 1000
MAX_BATCH_IMAGES = 4096

# A guess at starting workers, one short trial and the export, for when none could be measured.
UNMEASURED_SEARCH_SECONDS = 22

SEARCH_ADDRESS = "127.0.0.1:7450"
INFERENCE_ADDRESS = "127.0.0.1:7451"
PREVIEW_PORT = 7452
