"""What the preview and the studio share: a server on loopback, a feed of frames, and drawing."""
