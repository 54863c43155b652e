"""One file a method: which graph, which nuisance and which solver."""
