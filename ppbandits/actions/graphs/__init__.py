"""Action sets on a networkx graph, whose components are its edges."""
