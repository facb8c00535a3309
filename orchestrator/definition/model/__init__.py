"""The models of a workflow document, and the graph compiled from them."""
