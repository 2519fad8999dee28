"""Things that a test needs from the machine."""

import importlib.util
import os
import shutil
from pathlib import Path

import pytest


def program(name, install):
    """Return the path of a system program. Without it the test skips, or fails in CI."""
    path = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    if path is None:
        _lack(name, install)
    return path


def module(name, install):
    """Likewise for a Python package that the `dev` extra cannot name."""
    if importlib.util.find_spec(name) is None:
        _lack(name, install)


def _lack(name, install):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {name}: {install}")


def corpus(*parts):
    """Return a path in the research footage, which cannot be shipped. Without it the test skips."""
    if not os.environ.get("FARWATCH_CORPUS"):
        pytest.skip("needs labelled footage: set FARWATCH_CORPUS")
    return Path(os.environ["FARWATCH_CORPUS"], *parts)
