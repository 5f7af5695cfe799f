"""The foldcast command."""
