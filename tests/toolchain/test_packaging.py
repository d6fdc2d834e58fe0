"""A checkout has every file, so only this notices one that the wheel would lack."""

import re
import tomllib
from pathlib import PurePosixPath

from support.programs import REPOSITORY

# Its absence is how `meshc gen` knows an installation from a checkout.
NOT_SHIPPED = {PurePosixPath("pyproject.toml")}


def test_the_wheel_has_all_data_that_the_source_asks_for():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text("utf-8"))
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    places = {
        path: wheel["sources"][path] for path in wheel["sources"].keys() & wheel["only-include"]
    }
    places |= wheel["force-include"]
    shipped = [path for path, place in places.items() if place == f"meshc/_data/{path}"]

    wanted = {
        PurePosixPath(*re.findall(r'"([^"]+)"', arguments))
        for source in (REPOSITORY / "codegen").rglob("*.py")
        for arguments in re.findall(r'data_path\((".*?)\)', source.read_text("utf-8"))
    }

    assert {path for path in wanted if not any(map(path.is_relative_to, shipped))} == NOT_SHIPPED
