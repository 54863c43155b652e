"""What users read: fits, summaries, comparisons, tables, plots, the report and saved results."""
