"""Text files, in and out."""

import codecs
import errno
import io
import math
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, BinaryIO, TextIO

import webencodings

from noworse.core.errors import Halt, InputError, Where

MAX_FILE_BYTES = 1 << 30
MAX_CASE_BYTES = 64 << 20

NOT_ALLOWED = (errno.EACCES, errno.EPERM, errno.EROFS)
MAKE_WRITABLE = "Make it writable, or work in a copy of the project."


class DiskFull(Halt, InputError):
    """It has the exit code of a run without a verdict, and is caught like any file's fault."""


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    with open_bytes(path, limit=limit) as file:
        return file.read()


@contextmanager
def open_bytes(
    path: Path, content: bytes | None = None, limit: int = MAX_FILE_BYTES
) -> Iterator[IO[bytes]]:
    """`content` is read in the file's place."""
    try:
        if content is None and (size := path.stat().st_size) > limit:
            raise InputError(
                f"The file {_over(size, limit)}.",
                "Split it into smaller files.",
                Where(str(path)),
            )
        with path.open("rb") if content is None else io.BytesIO(content) as file:
            yield file
    except OSError as error:
        raise InputError(
            f"The file cannot be read: {error.strerror}.", "Check its path.", Where(str(path))
        ) from None


@contextmanager
def open_text(
    path: Path, content: bytes | None = None, limit: int = MAX_FILE_BYTES
) -> Iterator[TextIO]:
    """What `read_text` gives, without holding all of it."""
    with open_bytes(path, content, limit) as file:
        try:
            yield (text := _decoding(file))
        except UnicodeError:
            # Only the whole file can give the line.
            text.buffer.seek(0)
            decode(text.buffer.read(), path)
            raise


def _decoding(file: IO[bytes]) -> TextIO:
    is_wide = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    file.seek(0)
    return io.TextIOWrapper(file, "utf-16" if is_wide else "utf-8-sig", newline="")


def too_large(size: int, where: Where) -> InputError:
    problem = f"This case {_over(size, MAX_CASE_BYTES)}."
    return InputError(problem, "Give images and PDFs by path.", where)


def _over(size: int, limit: int) -> str:
    """Rounded up, so that a size never reads as equal to the limit that it is over."""
    return f"has {math.ceil(size * 10 / 2**20) / 10:,.1f} MB, and the limit is {limit >> 20:,} MB"


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    """The text of a UTF-8 file, or of one that a byte order mark declares. Line ends are kept."""
    return decode(read_bytes(path, limit), path)


def decode(data: bytes, path: Path) -> str:
    try:
        return webencodings.decode(data, "utf-8", errors="strict")[0]
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            "The file is not UTF-8 text.",
            'Save it as UTF-8 (in Excel: "CSV UTF-8").',
            Where(str(path), line),
        ) from None


def encode_like(text: str, original: bytes) -> bytes:
    """`text` in the encoding of `original`, with its byte order mark."""
    for encoding in ("utf-8", "utf-16-le", "utf-16-be"):
        if original.startswith(mark := "\ufeff".encode(encoding)):
            return mark + text.encode(encoding)
    return text.encode()


def write_atomically(path: Path, content: str | bytes) -> None:
    with replacing(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Replace a file so that a crash leaves either the old content or the new."""
    try:
        with _drafting(path.resolve()) as file:
            yield file
    except OSError as error:
        problem, where = f"The file cannot be written: {error.strerror}.", Where(str(path))
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise DiskFull(problem, "It is as it was. Free some disk space.", where) from None
        remedy = f"It is as it was. {MAKE_WRITABLE * (error.errno in NOT_ALLOWED)}"
        raise InputError(problem, remedy, where) from None


@contextmanager
def _drafting(path: Path) -> Iterator[BinaryIO]:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def private_folder(path: Path) -> Path:
    """A folder for files that hold case text. It ignores itself for git."""
    if not (ignore := path / ".gitignore").exists() and is_writable(ignore):
        path.mkdir(parents=True, exist_ok=True)
        write_atomically(ignore, "*\n")
    return path


def is_writable(path: Path) -> bool:
    """Whether the file can be made or changed, and others put beside it."""
    folder = next(each for each in path.absolute().parents if each.exists())
    return os.access(folder, os.W_OK) and (not path.exists() or os.access(path, os.W_OK))
