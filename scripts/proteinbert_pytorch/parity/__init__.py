"""What counts as equal to the original, and the evidence for it."""
