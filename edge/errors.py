"""The errors that users see as one line, without a traceback."""


class FarwatchError(Exception):
    """A check or a run failed. The message names the cause."""

    exit_status = 1


class InputError(FarwatchError, ValueError):
    """An option, config or input file cannot be used. The message names the cause."""

    exit_status = 2
