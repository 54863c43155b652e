"""Text to a syntax tree with spans, and back. Knows nothing of statistics or data."""
