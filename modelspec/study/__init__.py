"""Model files and simulation studies."""
