"""Results as text, tables, plots, an HTML page and a saved folder."""
