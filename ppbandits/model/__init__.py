"""Read a PyMC model, and compile its numeric functions. Nothing here knows an engine."""
