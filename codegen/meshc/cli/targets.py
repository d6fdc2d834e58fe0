"""`meshc targets`."""

import click


@click.command("targets", short_help="List the targets, or print one as YAML.")
@click.argument("name", required=False)
def command(name: str | None) -> None:
    """List the targets, or print one as a YAML file that --target accepts.

    NAME may also be a target file of your own, which is then checked.
    """
    from meshc.targets import load_target, target_file, target_names

    if name is not None:
        load_target(name)
        click.echo(target_file(name).read_bytes(), nl=False)
        return

    for target in map(load_target, target_names()):
        chip = target.chip
        dram_gib = len(chip.dram_banks) * chip.dram_bank_bytes / 2**30
        per_chip = " per chip" if target.mesh.links else ""
        click.echo(
            f"{target.name:<11}{target.summary}: {chip.grid.rows}x{chip.grid.columns} cores with "
            f"{chip.l1_bytes // 1024} KiB of L1 each, {dram_gib:.0f} GiB of DRAM{per_chip}"
        )
