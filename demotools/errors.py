"""The error for input that the user can correct."""


class DemotoolsError(ValueError):
    """Bad input. The message names the file, the cause and the way out."""
