"""Methods that solve stacked estimating equations."""
