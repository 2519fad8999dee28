"""The words that a close-up is compared with. After a change, see `classifier.py`."""

from farwatch.tools.identify.labels import LABELS, Label

NOUNS: dict[Label, tuple[str, ...]] = {
    "person": (
        "a person",
        "a person walking",
        "people walking",
        "a pedestrian",
        "a person crouching",
        "a person crawling",
        "a person seen from above",
        "a person riding a bicycle",
        "a person riding a horse",
        "a person walking a dog",
        "a person walking past parked cars",
        "a person next to a vehicle",
    ),
    "vehicle": (
        "a car",
        "a truck",
        "a van",
        "a bus",
        "a tractor",
        "a motorcycle",
        "a quad bike",
        "cars on a road",
        "a car seen from above",
    ),
    "animal": (
        "an animal",
        "a dog",
        "a cat",
        "a deer",
        "a fox",
        "a cow",
        "a horse",
        "a sheep",
        "a wild boar",
        "a bear",
        "an antelope",
        "an elephant",
        "a rabbit",
        "a rodent",
    ),
    "bird": ("a bird", "a bird flying", "a bird on the ground", "a seagull"),
    "aircraft": ("an airplane", "an airplane flying", "a helicopter", "a quadcopter drone"),
    "boat": ("a boat", "a ship", "a canoe", "a sailing boat"),
    "unknown": (
        "leaves",
        "tree branches",
        "grass",
        "water",
        "waves",
        "rain",
        "raindrops on glass",
        "snow falling",
        "clouds",
        "the empty sky",
        "a light",
        "a shadow",
        "an insect",
        "a spider web",
        "rocks",
        "an empty road",
        "a building",
        "a wind turbine",
        "a small dot",
        "a blur",
        "nothing",
    ),
}
TEMPLATES = (
    "a photo of {}.",
    "a blurry security camera photo of {}.",
    "a low resolution photo of {} in the distance.",
    "a thermal infrared image of {}.",
)


def sentences() -> list[str]:
    return [template.format(noun) for label in LABELS for noun in NOUNS[label] for template in TEMPLATES]
