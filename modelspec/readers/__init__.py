"""Files to pandas frames. Knows nothing of models."""
