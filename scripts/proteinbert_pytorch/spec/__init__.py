"""What the model is, with no framework: its sizes, tokens, tasks and head."""
