"""What a file may declare. docs/format.md states these limits."""

MAX_RECORD_BYTES = 64 * 2**20
MAX_FIELDS_PER_MESSAGE = 1024
MAX_SENSORS = 256
MAX_SENSOR_VALUES = 2**24
MAX_CONTINUOUS_ACTIONS = 2**16
MAX_DISCRETE_CHOICES = 2**16  # Summed over the branches.
MAX_BRANCHES = 1024

# Columns that records may omit (actions, masks) must not let a small file claim huge arrays.
MAX_EXPANSION = 64
EXPANSION_ALLOWANCE_BYTES = 256 * 2**20

# HDF5 and .npz arrays. Deflate itself cannot pack tighter than about 1,030 to 1.
MAX_COMPRESSION = 1100
ARCHIVE_ALLOWANCE_BYTES = 2**24


class FormatError(Exception):
    """Bytes that break the format or a limit. The reader adds the file's name and a remedy."""

    def __init__(self, cause: str, record: int | None = None) -> None:
        super().__init__(cause)
        self.record = record
