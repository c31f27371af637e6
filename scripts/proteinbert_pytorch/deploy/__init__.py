"""Gets the bundle onto a machine. plan, and all that it imports, need only the standard library."""
