import pytest
import yaml

from support.estimates import FAST, ONE_CORE


@pytest.fixture
def target(tmp_path):
    """A chip on which everything is free but what the test names."""

    def write(timing=(), mesh=None, **rates):
        free = {"transfer_bytes_per_cycle": FAST, "unpack_bytes_per_cycle": FAST}
        file = {"version": 1, "chip": ONE_CORE | rates | {"timing": free | dict(timing)}}
        (tmp_path / "chip.yaml").write_text(yaml.dump(file | ({"mesh": mesh} if mesh else {})))
        return tmp_path / "chip.yaml"

    return write
