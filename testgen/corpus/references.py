"""The files that cases name: inputs, schemas, images and PDFs."""

import mimetypes
import re
from hashlib import blake2b
from pathlib import Path
from typing import Any

from noworse.files.json_text import read_json
from noworse.files.text import MAX_CASE_BYTES, read_bytes
from noworse.files.yaml_tree import read_yaml
from noworse.testgen.corpus.media import MediaFile
from noworse.testgen.corpus.scalars import Mismatch, wrong

MEDIA_TYPES = {"image": "image/", "audio": "audio/", "video": "video/", "pdf": "application/pdf"}
_DATA_URL = re.compile(r"data:([\w.+/-]+);base64,(.*)", re.DOTALL)

# A table of its own, so that no machine's settings change what is sent.
_known_types = mimetypes.MimeTypes()
for _suffix, _type in {
    ".webp": "image/webp",
    ".wav": "audio/wav",
    ".flac": "audio/flac",
    ".ogg": "audio/ogg",
    ".m4a": "audio/mp4",
}.items():
    _known_types.add_type(_type, _suffix)


class References:
    """Finds each file beside the file that names it, or else in `root`, and reads it once."""

    def __init__(self, folder: Path, root: Path | None = None) -> None:
        self.folders = [folder] if root is None else [folder, root]
        self.data: dict[Path, Any] = {}
        self.media_hashes: dict[str, str] = {}

    def used(self) -> set[Path]:
        return {*self.data, *map(Path, self.media_hashes)}

    def load(self, name: Any) -> Any:
        path = self._find(name)
        if path not in self.data:
            read = read_yaml if path.suffix.lower() in (".yaml", ".yml") else read_json
            self.data[path] = read(path, MAX_CASE_BYTES)
        return self.data[path]

    def media(self, kind: str, value: Any) -> dict[str, str]:
        """A path, URL or data URL, or BAML's `{file}`, `{url}` or `{base64, media_type}`."""
        if isinstance(value, str):
            value = _media_from_text(value.strip())
        if isinstance(value, dict) and all(isinstance(part, str) for part in value.values()):
            source = value.keys() - {"media_type"}
            if source == {"file"}:
                return self._media_file(kind, value["file"], value.get("media_type"))
            if source == {"url"} or value.keys() == {"base64", "media_type"}:
                return {key: str(part) for key, part in value.items()}
        raise wrong(value, f"the path or URL of the {kind}", "Base64 also needs `media_type`.")

    def attachment(self, kind: str, name: str) -> MediaFile:
        return MediaFile(self._media_file(kind, name, None))

    def by_content(self, value: Any) -> Any:
        """`value` with each media path replaced by the hash of the file's bytes."""
        if isinstance(value, MediaFile):
            return value.data_url
        if isinstance(value, dict):
            if isinstance(file := value.get("file"), str) and file in self.media_hashes:
                return {**value, "file": self.media_hashes[file]}
            return {key: self.by_content(item) for key, item in value.items()}
        return [self.by_content(item) for item in value] if isinstance(value, list) else value

    def _media_file(self, kind: str, name: str, stated_type: str | None) -> dict[str, str]:
        path = self._find(name)
        # By its name alone: a corpus must not send any other file of the machine to a model.
        named_type = _known_types.guess_type(path.name)[0] or ""
        if not named_type.startswith(MEDIA_TYPES[kind]):
            raise Mismatch(
                f"names `{name}`, which is not a known {kind} type", "Check its extension."
            )
        if str(path) not in self.media_hashes:
            self.media_hashes[str(path)] = blake2b(read_bytes(path, MAX_CASE_BYTES)).hexdigest()
        return {"file": str(path), "media_type": str(stated_type or named_type)}

    def _find(self, name: Any) -> Path:
        if not isinstance(name, str) or "\0" in name or len(name) > 1000:
            raise wrong(name, "the path of a file")
        for folder in self.folders:
            path = folder / name.strip().replace("\\", "/")
            try:
                if path.is_file():
                    return path.resolve()
            except OSError as error:
                raise Mismatch(f"names a file that cannot be read: {error.strerror}") from None
        raise Mismatch(
            f"names `{name}`, and there is no such file",
            f"Give its path from {self.folders[0]}.",
        )


def _media_from_text(text: str) -> dict[str, str]:
    if data := _DATA_URL.fullmatch(text):
        return {"base64": data[2], "media_type": data[1]}
    return {"url": text} if text.startswith(("http://", "https://", "gs://")) else {"file": text}
