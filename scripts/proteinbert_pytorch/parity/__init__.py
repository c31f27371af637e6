"""What counts as equal to the original, and the evidence. Imports no framework."""
