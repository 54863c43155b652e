"""The fits to completed data sets, and the rules that combine their answers."""
