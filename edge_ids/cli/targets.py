"""edge-ids targets"""

import click


@click.command("targets")
def command() -> None:
    """List each target, what it needs, and whether that is here."""
    from edge_ids.targets.catalog import all_targets

    for target in all_targets().values():
        click.echo(f"{target.name}: {target.description}\n  edge-ids {target.command} --target {target.name}")
        for need in target.needs():
            click.echo(f"  here     {need.what}" if need.is_here else f"  missing  {need.what} ({need.how})")
