"""How far below the threshold surprise still counts, in strengths: 0 at rest and 1 at the threshold."""

from farwatch.edge.config.profiles import Profile


def faint_strength(profile: Profile, threshold: float, sensitivity: float = 1.0) -> float:
    """What is enough on an unbroken run.

    Such a run is itself evidence, worth a fixed amount of score, so a high threshold means nearly what it says. Below
    the default threshold, where that amount would leave nothing, the share stays as it is at the default.
    """
    if profile.faint is None:
        return 1.0
    excess = max((threshold - profile.resting) / sensitivity, profile.threshold - profile.resting)
    return 1 - (profile.threshold - profile.faint) / excess


def followed_strength(profile: Profile, threshold: float, share: float) -> float:
    """What is tracked. For a profile with a faint score it does not rise with the threshold, or clutter goes unseen."""
    if profile.faint is None:
        return share
    return share * (profile.faint - profile.resting) / (max(threshold, profile.threshold) - profile.resting)
