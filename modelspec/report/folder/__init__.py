"""The folder that a comparison is saved in."""
