"""The images of one folder, and nothing else on the disk."""

from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

_MEDIA_TYPES = {
    ".avif": "image/avif",
    ".bmp": "image/bmp",
    ".gif": "image/gif",
    ".jpeg": "image/jpeg",
    ".jpg": "image/jpeg",
    ".png": "image/png",
    ".svg": "image/svg+xml",
    ".webp": "image/webp",
}
SUFFIXES = tuple(_MEDIA_TYPES)


class Image(NamedTuple):
    path: Path
    media_type: str


class Gallery:
    """Leaves out hidden files, subfolders, and links to anything but this folder's images."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        listed = [path.name for path in self._folder.iterdir() if not path.name.startswith(".")]
        self._names = {name for name in listed if name.isprintable() and self._find(name)}
        self.left_out = sorted(name for name in listed if name not in self._names)

    def names(self) -> list[str]:
        return sorted(self._names)

    def url(self, name: str) -> str:
        """It changes with the file, so that browsers may keep the image."""
        return f"/images/{quote(name)}?v={(self._folder / name).stat().st_mtime_ns:x}"

    def image(self, name: str) -> Image | None:
        """Looks again each time: the file may have become a link since."""
        return self._find(name) if name in self._names else None

    def _find(self, name: str) -> Image | None:
        listed = self._folder / name
        if not listed.is_file():
            return None
        path = listed.resolve()
        media_type = _MEDIA_TYPES.get(path.suffix.lower())
        if media_type and path.parent == self._folder and not path.name.startswith("."):
            return Image(path, media_type)
        return None
