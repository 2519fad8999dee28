"""What the Tuning page edits, and what an edit means for the fleet file."""

from typing import Any

import tomlkit
from pydantic import BaseModel, model_validator

from farwatch.edge.config.loading import Layer, merge, validate
from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.config.zones import MAX_ZONES, Zone
from farwatch.edge.errors import InputError
from farwatch.tools.fleet.toml_layout import Key


class Draft(BaseModel):
    profile: str
    threshold: float
    zones: dict[str, Zone]

    @classmethod
    def of(cls, settings: WatchSettings) -> "Draft":
        return cls(profile=settings.detector.profile, threshold=settings.threshold, zones=settings.zones)

    @property
    def detector(self) -> dict[str, Any]:
        """A threshold goes with its profile, since it means nothing on another's scale."""
        return {"profile": self.profile, "threshold": self.threshold}

    @property
    def private_polygons(self) -> set[tuple[tuple[float, float], ...]]:
        return {zone.polygon for zone in self.zones.values() if zone.privacy}

    def settings(self) -> WatchSettings:
        if len(self.zones) > MAX_ZONES:
            raise InputError(f"a camera can have {MAX_ZONES} zones, so remove one first")
        values = {"detector": self.detector, "zones": self.zones}
        return validate(WatchSettings, values, "the camera would refuse this")


class Edit(BaseModel):
    base: Draft
    """As the page got it. Only what differs is written, so others' edits to the file since then are kept."""
    draft: Draft
    renames: dict[str, str] = {}
    """Zones' new names, by their old."""
    confirmed: bool = False
    """Whether the operator has said yes to `privacy_questions`."""

    @model_validator(mode="after")
    def _check_renames(self) -> "Edit":
        new = set(self.renames.values())
        if self.renames.keys() - self.base.zones.keys() or len(new & self.draft.zones.keys()) < len(self.renames):
            raise ValueError("a new name is not of one zone")
        return self

    @property
    def successors(self) -> dict[str, str | None]:
        """For each zone of the base, its name in the draft, if it is still there."""
        stayed = self.draft.zones.keys() - self.renames.values()
        return {name: self.renames.get(name, name if name in stayed else None) for name in self.base.zones}

    def values(self, zones_in_file: Layer) -> dict[Key, Any]:
        """By the zones' new names. None removes a zone."""
        values: dict[Key, Any] = {("zones", name): None for name, new in self.successors.items() if new is None}
        if self.draft.threshold != self.base.threshold:
            values |= {("detector", key): value for key, value in self.draft.detector.items()}
        old_names = {new: old for old, new in self.successors.items()}
        for name, zone in self.draft.zones.items():
            old_name = old_names.get(name, "")
            if zone != (old := self.base.zones.get(old_name)):
                keys = {key for key, value in zone if old and value != getattr(old, key)}
                if old_name not in zones_in_file:  # the file must make sense without the device's own
                    keys |= {*zone.model_dump(exclude_defaults=True)}
                values |= {("zones", name, key): v for key, v in zone.model_dump(mode="json", include=keys).items()}
        return values

    def clashes(self, now: Draft) -> list[str]:
        """What both this edit and someone else have changed since the page got its base, and differently."""
        base, draft, renamed = self.base, self.draft, {*self.renames, *self.renames.values()}

        def clash(old: object, mine: object, theirs: object) -> bool:
            return old not in (mine, theirs) and mine != theirs

        found = ["the threshold"] * clash(base.detector, draft.detector, now.detector)
        for name in base.zones | draft.zones:
            old, mine, theirs = (one.zones.get(name) for one in (base, draft, now))
            if clash(old, mine, theirs) or (name in renamed and old != theirs):
                found.append(f"the zone “{name}”")
        return found

    def privacy_questions(self) -> list[str]:
        """Even a larger polygon can uncover something, since any new one is tied to the present view."""
        questions = []
        for name, old in self.base.zones.items():
            new = self.draft.zones.get(self.successors[name] or "")
            if old.privacy and not (new and new.privacy):
                questions.append(f"“{name}” will no longer be blanked. What it covers will show in every picture.")
            elif old.privacy and new and new.polygon != old.polygon:
                questions.append(f"“{name}” is redrawn. It will blank only what its new outline covers in this view.")
        return questions

    def as_toml(self) -> str:
        """For a camera's own config."""
        tables: Layer = {}
        notes = [f"# rename the zone {old!r} to {new!r}\n" for old, new in self.renames.items()]
        for key, value in self.values({}).items():
            if value is None:
                notes.append(f"# remove {tomlkit.key(key).as_string()}\n")
                continue
            for name in reversed(key):
                value = {name: value}
            tables = merge(tables, value)
        return "".join(notes) + tomlkit.dumps(tables)


def way_back(in_file: Layer, in_force: Layer) -> dict[Key, Any]:
    """The values that undo all that Tuning can have changed. None removes a key or a zone."""
    now, then = in_file.get("detector", {}), in_force.get("detector", {})
    values: dict[Key, Any] = {
        ("detector", key): then.get(key) for key in ("profile", "threshold") if now.get(key) != then.get(key)
    }
    now, then = in_file.get("zones", {}), in_force.get("zones", {})
    return values | {("zones", name): then.get(name) for name in now | then if now.get(name) != then.get(name)}
