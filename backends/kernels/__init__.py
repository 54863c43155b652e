"""Sums of a summand over rows, pairs and nodes, with their derivatives, and the assembler of estimating equations."""
