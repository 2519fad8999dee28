"""The routes, joined to their destinations."""

from farwatch.edge.config.site import Location
from farwatch.edge.errors import InputError
from farwatch.tools.notify.destination import Destination, share_daily_caps
from farwatch.tools.notify.machines import Frigate, Webhook, kind_of
from farwatch.tools.notify.news import News
from farwatch.tools.notify.routes import COMMAND_LINE, Route, RoutesFile
from farwatch.tools.notify.store import Earliest
from farwatch.tools.notify.wording import Wording

MAX_DESTINATIONS = 256


class Audience:
    """A URL that several routes share is one destination, and is told each thing once."""

    def __init__(self, file: RoutesFile) -> None:
        self.routes = file.routes
        self.destinations: dict[Destination, Wording] = {}
        self.machines: dict[str, Webhook | Frigate] = {}
        self.people_of: dict[str, list[str]] = {}
        self.machines_of: dict[str, list[str]] = {}
        """Each of these has the ids of a route's destinations."""
        self._by_url: dict[str, Destination] = {}
        for name, route in file.routes.items():
            origin = name if name == COMMAND_LINE else f"routes.{name}"
            self.people_of[name] = self._add_people(route, origin, file.console)
            self.machines_of[name] = self._add_machines(route, origin)
            if route.to_file and not self.people_of[name]:
                raise InputError(f"{route.to_file} holds no URL")
        share_daily_caps(self.destinations)

    def earliest(self, news: News, site: Location | None = None) -> Earliest:
        """The people who are to be told."""
        return self._earliest(news, self.people_of, site)

    def heirs_of(self, gone: str, news: News) -> Earliest:
        """The destinations of the same kind that would be told."""
        found = self._earliest(news, self.machines_of if kind_of(gone) else self.people_of)
        return {heir: moment for heir, moment in found.items() if kind_of(heir) == kind_of(gone)}

    def _earliest(self, news: News, members: dict[str, list[str]], site: Location | None = None) -> Earliest:
        found: dict[str, float] = {}
        for name, route in self.routes.items():
            if (moment := route.earliest(news, site)) is not None:
                found |= {member: min(moment, found.get(member, moment)) for member in members[name]}
        return found

    def _add_people(self, route: Route, origin: str, console: str | None) -> list[str]:
        ids = []
        for place, url in route.urls():
            if url not in self._by_url:
                if len(self._by_url) == MAX_DESTINATIONS:
                    raise InputError(f"{origin}: one hub serves at most {MAX_DESTINATIONS} URLs")
                self._by_url[url] = Destination(url, f"{origin}, {place}")
                self.destinations[self._by_url[url]] = Wording(route.zone, console)
            ids.append(self._by_url[url].id)
        return ids

    def _add_machines(self, route: Route, origin: str) -> list[str]:
        machines: list[Webhook | Frigate] = []
        if route.webhook:
            machines.append(Webhook(route.webhook, origin))
        if route.frigate:
            machines.append(Frigate(route.frigate, origin))
        return [self.machines.setdefault(machine.id, machine).id for machine in machines]
