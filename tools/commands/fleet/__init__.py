"""`farwatch fleet`: many cameras, run from one file."""

import typer

from farwatch.tools.commands.fleet import configs, setup

main = typer.Typer(help="Set up a fleet, and roll out its configs.")

for command in (
    *(setup.keygen, setup.broker, setup.flash),
    *(configs.plan, configs.status, configs.apply, configs.rollback, configs.keys),
):
    main.command()(command)
