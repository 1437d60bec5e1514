"""What a Jupyter notebook needs to show a picture or a video."""

import base64
import mimetypes
from pathlib import PosixPath
from typing import Any


class Shown(PosixPath):
    """A path. As a cell's last value, it shows its file."""

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        kind = mimetypes.guess_type(self)[0] or ""
        if not (kind.startswith(("image/", "video/")) and self.is_file()):
            return {}
        data = base64.b64encode(self.read_bytes()).decode()
        source = f'src="data:{kind};base64,{data}"'
        if kind == "image/png":
            return {kind: data}
        return {"text/html": f"<video controls loop {source}></video>" if "video" in kind else f"<img {source}>"}
