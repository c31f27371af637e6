"""Faster layers for inference on an x86 CPU. They need no compiler: oneDNN comes with torch."""
