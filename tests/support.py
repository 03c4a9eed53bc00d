"""What several test modules share."""

from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
REAL_DEMOS = SHARED / "real" / "demos"
needs_shared = pytest.mark.skipif(not REAL_DEMOS.is_dir(), reason="../shared is absent")
