"""Turns a dataset's faces into those that a camera will really see. It needs no TensorFlow."""
