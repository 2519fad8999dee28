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
    # and half of the repositories of real movers
    "TheCacophonyProject/classifier-pipeline",
    "markpp/Thermal-Activity-Surveillance-System-TASS",
    "ministrudels/JamCam-Detector",
}
_CLIPS_OF_THE_SPRITES = {
    "cdnet_canoe",
    "cdnet_highway",
    "cdnet_traffic",
    "pets01_lightchange",
    "v_drone_021",
    "v_drone_054",
}


def is_held_out(clip: Clip) -> bool:
    return clip.source in HELD_OUT_SOURCES


def gave_a_sprite(clip: Clip) -> bool:
    """The event benchmark's photographed intruders come from these clips, so training cuts no figure from them."""
    return clip.name in _CLIPS_OF_THE_SPRITES
