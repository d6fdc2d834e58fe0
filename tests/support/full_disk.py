"""Makes writes fail as they do on a full disk."""

import os
import resource
import sys
from contextlib import contextmanager
from unittest.mock import patch


@contextmanager
def no_room_for_more_than(size):
    """For each file of this process and of those that it starts.

    Python would keep bytecode that the limit has cut short, so it writes none meanwhile.
    """
    usual, most = resource.getrlimit(resource.RLIMIT_FSIZE)
    with (
        patch.object(sys, "dont_write_bytecode", True),
        patch.dict(os.environ, PYTHONDONTWRITEBYTECODE="1"),
    ):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, most))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, (usual, most))
