"""`farwatch up`: cameras, a broker and the hub on this machine."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from farwatch.edge.config.login import scheme_of
from farwatch.edge.errors import InputError
from farwatch.tools import options
from farwatch.tools.up.cameras import MAX_CAMERAS
from farwatch.tools.up.folder import StateFolder
from farwatch.tools.up.hub import HubOptions
from farwatch.tools.up.sources import parse_sources, write_fleet
from farwatch.tools.up.supervisor import Supervisor

_NEVER_DESTINATIONS = (None, "rtsp", "rtsps", "picamera2", "jetson")

main = typer.Typer()


class _ToTakesSeveral(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Read `--to A B` as `--to A --to B`."""
        spelt_out: list[str] = []
        for word in args:
            if spelt_out[-2:-1] == ["--to"] and scheme_of(word) not in _NEVER_DESTINATIONS:
                spelt_out.append("--to")
            spelt_out.append(word)
        return super().parse_args(ctx, spelt_out)


@main.command(cls=_ToTakesSeveral)
def up(
    sources: Annotated[
        list[str],
        typer.Argument(metavar="SOURCE... | FLEET.toml", help="URLs, devices or videos, each perhaps after NAME=."),
    ],
    to: Annotated[list[str] | None, typer.Option(metavar="APPRISE_URL...", help="Tell these, from now on.")] = None,
    routes: Annotated[Path | None, typer.Option(metavar="ROUTES.toml", help="Who is told what, and when.")] = None,
    port: options.Port = options.CONSOLE_PORT,
    state_dir: Annotated[
        Path | None, typer.Option(envvar="FARWATCH_STATE_DIR", help="Where all is kept, if not ~/.local/state.")
    ] = None,
    listen: Annotated[
        str | None,
        typer.Option(metavar="IP", envvar="FARWATCH_LISTEN", help="0.0.0.0 lets other machines log in, over HTTPS."),
    ] = None,
    url: Annotated[str | None, typer.Option(metavar="https://HOST", help="The address that people type.")] = None,
    tls_cert: Annotated[Path | None, typer.Option(help="The page's certificate, in place of one made here.")] = None,
    tls_key: Annotated[Path | None, typer.Option(help="That certificate's key.")] = None,
    key: Annotated[Path | None, typer.Option(help="Sign configs with your key, in place of one made here.")] = None,
    trust_clock: Annotated[bool, typer.Option("--trust-clock", help="Though nothing here synchronises it.")] = False,
    identify: Annotated[bool, typer.Option(help="Label what is seen, if the identify extra is installed.")] = True,
) -> None:
    """Run a camera for each source, a broker and the hub, until Ctrl-C. docs/reference/up.md has the details."""
    fleet_files = [Path(text) for text in sources if text.lower().endswith(".toml") and not scheme_of(text)]
    if fleet_files and len(sources) > 1:
        raise InputError("give sources or one fleet file, not both")
    if len(sources) > MAX_CAMERAS:
        raise InputError(f"one machine runs at most {MAX_CAMERAS} cameras")
    fleet_file = fleet_files[0] if fleet_files else None
    given = [] if fleet_file else parse_sources(sources)
    folder = StateFolder(state_dir.absolute()) if state_dir else StateFolder.default(fleet_file)
    folder.claim()
    if given:
        write_fleet(folder, given)
    hub = HubOptions(port, to or [], routes, listen, url, tls_cert, tls_key, identify)
    supervisor = Supervisor(
        fleet_file or folder.fleet_file, folder, hub.prepare(folder), key_file=key, trust_clock=trust_clock
    )

    def announce(address: str) -> None:
        print(f"The console is at {address}")
        if hub.is_shared:
            print(f"Other machines reach it too, with the password in {folder.console_password}")
        print(f"The cameras' settings are in {fleet_file or folder.fleet_file}. Ctrl-C stops all.", flush=True)

    supervisor.run(announce)
