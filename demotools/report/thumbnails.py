"""Camera frames inside a page."""

import base64
import io

from PIL import Image

from demotools.pictures import as_picture
from demotools.spec import Array

MAX_CAMERAS = 4
_MAX_PIXELS_A_SIDE = 192


def data_url(frame: Array, kind: str) -> str:
    """`kind` is PNG or JPEG."""
    image = Image.fromarray(as_picture(frame))
    image.thumbnail((_MAX_PIXELS_A_SIDE, _MAX_PIXELS_A_SIDE))
    image.save(encoded := io.BytesIO(), kind, quality=80)
    return f"data:image/{kind.lower()};base64,{base64.b64encode(encoded.getvalue()).decode()}"
