"""`meshc opt`: runs passes on printed IR."""

from pathlib import Path

import click

from meshc.cli.options import spec_option


@click.command("opt")
@click.argument("file", type=click.Path(path_type=Path))
@click.option(
    "-p",
    "--passes",
    default="",
    metavar="PASS,PASS{OPTION=VALUE}",
    help="The passes to run, in order. `graph` and `design` each stand for all of their kind.",
)
@click.option("--print-after-all", is_flag=True, help="Print the IR after each pass.")
@spec_option
def command(file: Path, passes: str, print_after_all: bool, specs: tuple[Path, ...]) -> None:
    """Run passes on a file of IR, and print the result."""
    from meshc.custom import load_custom_ops
    from meshc.ir.text import print_program, read_program
    from meshc.passes.registry import parse_pipeline

    pipeline = parse_pipeline(passes)
    program = read_program(file, load_custom_ops(specs).dialects)

    for step in pipeline:
        step.run(program)
        program.verify()
        if print_after_all:
            click.echo(f"// After {step.name}\n{print_program(program)}")

    if not (print_after_all and pipeline):
        click.echo(print_program(program), nl=False)
