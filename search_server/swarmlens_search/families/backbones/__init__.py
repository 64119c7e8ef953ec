"""The pretrained networks, which the families `pretrained` and `fine-tuned` build on."""
