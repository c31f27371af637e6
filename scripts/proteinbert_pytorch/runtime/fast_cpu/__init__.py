"""Faster layers for an x86 CPU. They need no compiler: oneDNN comes with torch."""
