"""Gets the bundle onto a machine. machine, stacks and plan need only the standard library."""
