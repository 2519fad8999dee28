"""The footage that the shipped model has never seen. No choice may be made on it: it is only for reporting."""

from farwatch.tools.evaluation.clips import Clip

# A third of the test footage's weather. Clips from one repository are alike, so they are held out together.
HELD_OUT_SOURCES = {
    "Papi233/TamaraWebsite",
    "PeerlessMonster/ByWindow",
    "SalimAytekin/breath_flow",
    "clavijojuanpablo/weather-app",
    "hatamjafarov/Meditasiya",
    "madsstoumann/assets",
    "mertuner/RelaxeStatic",
    "rick-oss/weather-now",
    "sycamoreconsulting/sycamoreconsulting.github.io",
}


def is_held_out(clip: Clip) -> bool:
    return clip.source in HELD_OUT_SOURCES
