"""The errors that users meet."""


class DemotoolsError(ValueError):
    """Bad input. The message names the file, the cause and the way out."""


class EnvironmentLostError(DemotoolsError):
    """A player or a worker has died. A new one may well work."""


class EditorStoppedError(EnvironmentLostError):
    """The user left Play mode in the Editor, and may press Play again as often as they like."""


class NotExportableError(Exception):
    """A part of a policy has no ONNX form. The message names it."""


class Stopped(Exception):
    """The user stopped the Editor, or pressed Ctrl-C during a wait. It is no failure."""


def describe_fault(error: Exception) -> str:
    """For an error that was not foreseen, usually from the user's own environment or policy."""
    import traceback

    origin = traceback.extract_tb(error.__traceback__)[-1]
    return (
        f"{origin.filename}, line {origin.lineno}: {type(error).__name__}: {error}. "
        "Set DEMOTOOLS_DEBUG=1 to see how it came about."
    )
