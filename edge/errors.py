"""The errors that users see as one line, without a traceback."""

OUT_OF_MEMORY = "out of memory: use smaller frames, fewer threads or the far profile, or free some memory"
# How OpenCV, C++, onnxruntime, the loader and Python's threads say it.
_WORDS_FOR_NO_MEMORY = (
    "Insufficient memory",
    "bad_alloc",
    "Failed to allocate memory",
    "failed to map segment",
    "can't start new thread",
)


class FarwatchError(Exception):
    """A check or a run failed. The message names the cause."""

    exit_status = 1


class InputError(FarwatchError, ValueError):
    """An option, config or input file cannot be used. The message names the cause."""

    exit_status = 2


def safe_message(error: BaseException) -> str:
    """What may leave the device. The text of any other error than these may hold a password."""
    return str(error) if isinstance(error, FarwatchError | OSError) else f"it raised {type(error).__name__}"


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or any(words in str(error) for words in _WORDS_FOR_NO_MEMORY)
