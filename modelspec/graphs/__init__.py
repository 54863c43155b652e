"""Families, links, objectives, moments and penalties in pytensor, each written once."""
