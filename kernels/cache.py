"""Compiled kernels on disk. The cache only saves time, so one that is damaged or cannot be written stops nothing."""

import contextlib
import hashlib
import os
import shutil
from pathlib import Path
from typing import Any

from numba.core import caching


def _folder() -> Path:
    """Named after this installation and all its sources. Numba itself misses a change to a helper in another file."""
    here = Path(__file__).parent
    sources = bytes(here) + b"".join(path.read_bytes() for path in sorted(here.glob("*.py")))
    root = os.environ.get("NUMBA_CACHE_DIR") or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "farwatch")
    return Path(root, f"kernels-{hashlib.sha256(sources).hexdigest()[:16]}").expanduser()


FOLDER = _folder()


class _Locator(caching.UserProvidedCacheLocator):  # type: ignore[misc]
    """Numba's own passes over a folder that it can only read, as on a card that has turned read-only."""

    @classmethod
    def from_function(cls, function: Any, source: str) -> "_Locator":
        return cls(function, source)

    def get_cache_path(self) -> str:
        return str(FOLDER)


class _Files(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)


class _LabelledEntries(caching.IndexDataCacheFile):  # type: ignore[misc]
    """Each file of code says whose it is, and the index is only a hint.

    Kernels from one factory share an index and number their files. Numba reuses a number, and writes the index first.
    After a failed write, or two processes at once, the index can therefore name another kernel's code.
    """

    def save(self, key: Any, code: Any) -> None:
        super().save(key, (self._version, key, code))

    def load(self, key: Any) -> Any:
        version, owner, code = super().load(key) or (None, None, None)
        return code if (version, owner) == (self._version, key) else None


class KernelCache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _Files

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _LabelledEntries(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # Numba does not sync, so a power cut leaves empty files, and pickle raises all sorts
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(Exception):  # this reads the index too
            super().save_overload(signature, compiled)


def drop_old_folders() -> None:
    """Keep this installation's folder and the one used before it, so that undoing an upgrade compiles nothing."""
    with contextlib.suppress(OSError):
        os.utime(FOLDER)
        others = sorted(set(FOLDER.parent.glob("kernels-*")) - {FOLDER}, key=os.path.getmtime)
        for folder in others[:-1]:
            shutil.rmtree(folder)
