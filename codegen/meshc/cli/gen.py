"""meshc gen: render a spec."""

from pathlib import Path

import click

from meshc.errors import MeshcError
from meshc.resources import data_path


def _print_cmake_dir(context: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        click.echo(data_path("templates", "spec", "cmake"))
        context.exit()


@click.command("gen", short_help="Render a spec into C++, Python, a reference and a schema.")
@click.argument("spec_path", metavar="[SPEC]", required=False, type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--output",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write and check only under DIR.  [default: generated/ and docs/ beside SPEC]",
)
@click.option(
    "--check", is_flag=True, help="Write nothing, and exit with 1 if the output is stale."
)
@click.option(
    "--skip-included", is_flag=True, help="Refer to the code of included dialects, not repeat it."
)
@click.option("--list-inputs", is_flag=True, help="Also print the path of every spec file read.")
@click.option(
    "--cmake-dir",
    is_flag=True,
    expose_value=False,
    callback=_print_cmake_dir,
    help="Print the folder that holds MeshcGen.cmake, and exit.",
)
def command(
    spec_path: Path | None, output: Path | None, check: bool, skip_included: bool, list_inputs: bool
) -> None:
    """Render SPEC (default: ops.yaml) into C++, Python, a reference page and a schema."""
    from meshc.spec.loading.loader import load_spec
    from meshc.spec.output import Update
    from meshc.spec.rendering import render_spec

    spec_path = spec_path or _default_spec(has_output=output is not None)
    spec = load_spec(spec_path)
    folder = output or spec_path.parent / "generated"

    files = {
        (folder.parent if name.startswith("docs/") and not output else folder) / name: text
        for name, text in render_spec(spec, skip_included=skip_included).items()
    }
    update = Update.plan(folder, files, spec_path.stem)

    if list_inputs:
        click.echo("\n".join(map(str, spec.files)))

    if not check:
        update.apply()
        counts = f"wrote {len(update.to_write)} files and removed {len(update.to_remove)}"
        click.echo(f"{folder}: {counts if update.paths else 'up to date'}", err=True)
    elif update.paths:
        listing = "".join(f"\n  {path}" for path in update.paths)
        click.echo(
            f"These files are stale; run the same command without --check:{listing}", err=True
        )
        raise click.exceptions.Exit(1)


def _default_spec(has_output: bool) -> Path:
    if Path("ops.yaml").is_file():
        return Path("ops.yaml")

    # An installed package is no place to write to.
    if not has_output and not data_path("pyproject.toml").is_file():
        raise MeshcError("there is no ops.yaml here; name a spec, or give -o DIR for meshc's own")
    return data_path("ops.yaml")
