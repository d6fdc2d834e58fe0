"""Programs that are written directly in Python. docs/reference/meshes.md introduces them."""

from meshc.tracer.compilation import jit
from meshc.tracer.meshes import Mesh, MeshArray, open_mesh
from meshc.tracer.tracing import Placeholder

__all__ = ["Mesh", "MeshArray", "Placeholder", "jit", "open_mesh"]
