"""`farwatch fleet`: many cameras, run from one file."""

import typer

from farwatch.tools.commands.fleet import configs, requests, setup, upgrade

main = typer.Typer(help="Set up a fleet, roll out configs and software, and ask its cameras.")

for command in (
    *(setup.keygen, setup.broker, setup.flash),
    *(configs.plan, configs.status, configs.apply, configs.rollback, configs.keys, upgrade.upgrade),
    *(requests.logs, requests.why, requests.restart),
):
    main.command()(command)
