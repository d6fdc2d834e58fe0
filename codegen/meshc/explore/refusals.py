"""Tells the errors that a search may pass by from those that it must report."""

from meshc.errors import InternalError, MeshcError
from meshc.toolchain.tools import ToolError


def is_refusal(error: MeshcError) -> bool:
    """Whether the model cannot run under these options, with no fault in meshc or the host."""
    return not (
        isinstance(error, InternalError | ToolError) or isinstance(error.__cause__, OSError)
    )
