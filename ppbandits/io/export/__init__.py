"""Arrays inside, labels outside: the edge where xarray begins."""
