"""The one training loop, with the original's optimizer and stopping rules."""
