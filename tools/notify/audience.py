"""The routes, joined to their destinations."""

from farwatch.edge.errors import InputError
from farwatch.tools.notify.destination import Destination
from farwatch.tools.notify.news import News
from farwatch.tools.notify.routes import COMMAND_LINE, RoutesFile
from farwatch.tools.notify.store import Earliest
from farwatch.tools.notify.wording import Wording

MAX_DESTINATIONS = 256


class Audience:
    """A URL that several routes share is one destination, and is told each thing once."""

    def __init__(self, file: RoutesFile) -> None:
        self.routes = file.routes
        self.destinations: dict[Destination, Wording] = {}
        self.members: dict[str, list[str]] = {}
        """The ids of each route's destinations."""
        by_url: dict[str, Destination] = {}
        for name, route in file.routes.items():
            origin = name if name == COMMAND_LINE else f"routes.{name}"
            for place, url in route.urls():
                if url not in by_url:
                    if len(by_url) == MAX_DESTINATIONS:
                        raise InputError(f"{origin}: one relay serves at most {MAX_DESTINATIONS} URLs")
                    by_url[url] = Destination(url, f"{origin}, {place}")
                    self.destinations[by_url[url]] = Wording(route.zone, file.console)
                self.members.setdefault(name, []).append(by_url[url].id)
            if name not in self.members:
                raise InputError(f"{route.to_file} holds no URL")

    def earliest(self, news: News) -> Earliest:
        """Those who are to be told."""
        found: dict[str, float] = {}
        for name, route in self.routes.items():
            if (moment := route.earliest(news)) is not None:
                found |= {member: min(moment, found.get(member, moment)) for member in self.members[name]}
        return found
