"""Pictures, drawn without a display. Imports no framework."""
