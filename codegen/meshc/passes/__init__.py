"""The passes: over the graph, and for meshes, tile chips and arrays."""
