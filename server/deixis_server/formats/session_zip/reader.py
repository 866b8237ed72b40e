"""Opens a session zip, and checks that it is complete and undamaged."""

import gzip
import hashlib
import json
import os
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryFile, gettempdir
from typing import IO, Any

from deixis.errors import BadInputError, DeixisError, UnavailableError, first_line
from deixis.fields import count_json_values
from deixis.scene import MAX_GEOMETRY_BYTES
from deixis_server.formats.session_zip.writer import ArchivedFile, ZipManifest, raw_path
from deixis_server.jobs.work import SPARE_BYTES, Progress
from deixis_server.scenes.rooms import files

MAX_JSON_BYTES, MAX_JSON_VALUES = 64 * 2**20, 3_000_000

_MANIFEST = "manifest.json"
_FORMAT = b'"deixis-session"'
_LARGEST_DIRECTORY_BYTES = 4 * 2**20
_PART_BYTES = 2**20
_ENCRYPTED = 1
_METHODS = {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}
_AGAIN = "Download it again from its hub."


def damaged(path: Path, cause: str) -> BadInputError:
    return BadInputError(f"{path.name} is damaged: {cause}. {_AGAIN}")


def newer(path: Path, version: str) -> BadInputError:
    return BadInputError(
        f"{path.name} was written by a newer Deixis ({version}). Upgrade this hub, and try again."
    )


def _too_large(path: Path, cause: str) -> BadInputError:
    return BadInputError(
        f"{path.name} is refused: {cause}, which is far more than a session's zip holds. {_AGAIN}"
    )


def _unknown_compression(path: Path) -> BadInputError:
    return BadInputError(
        f"{path.name} is damaged, or compressed in a way that cannot be read here, such as "
        "Deflate64 or LZMA. Give the zip as it was downloaded."
    )


class SessionZip:
    """Files are named as in the manifest, even if the zip holds them inside a folder."""

    def __init__(self, path: Path, archive: zipfile.ZipFile) -> None:
        self.path = path
        self._archive = archive
        # Some Windows programs write backslashes as separators.
        self._members = {each.filename.replace("\\", "/"): each for each in archive.infolist()}
        if any(each.flag_bits & _ENCRYPTED for each in self._members.values()):
            raise BadInputError(f"{path.name} has a password. Zip it without one.")
        # zipfile unpacks the other methods without a limit, whatever size a member states.
        if {each.compress_type for each in self._members.values()} - _METHODS:
            raise _unknown_compression(path)
        self._folder, self.manifest = self._find_manifest()
        self.version = str(self.manifest.get("deixis_version"))
        if self.manifest["format_version"] > ZipManifest.model_fields["format_version"].default:
            raise newer(path, self.version)
        listed = map(ArchivedFile.model_validate, self.manifest["files"])
        self.files = {each.path: each for each in listed}

    def check(self, progress: Progress) -> None:
        total, done = sum(each.size for each in self.files.values()), 0
        if missing := [name for name in self.files if self._folder + name not in self._members]:
            raise BadInputError(f"{self.path.name} lacks {missing[0]}. {_AGAIN}")
        for file in self.files.values():
            digest = hashlib.sha256()
            if self._members[self._folder + file.path].file_size == file.size:
                with _explaining_damage(self.path), self.open(file.path) as member:
                    while part := member.read(_PART_BYTES):
                        digest.update(part)
                        progress((done := done + len(part)) / total, "Checking the files")
            if digest.hexdigest() != file.sha256:
                raise BadInputError(
                    f"{file.path} in {self.path.name} was changed after it was exported: its "
                    f"checksum differs. {_AGAIN}"
                )
            if PurePosixPath(file.path).stem == file.sha256:  # The hub will load it as a room.
                with files.as_room(f"{file.path[:100]} in {self.path.name}"):
                    files.describe(self.read(file.path), "room")

    def open(self, name: str) -> IO[bytes]:
        return self._archive.open(self._members[self._folder + self.files[name].path])

    def read(self, name: str) -> bytes:
        if name.endswith(".json"):
            return self.read_json(name)
        if (size := self.files[name].size) > MAX_GEOMETRY_BYTES:
            raise _too_large(self.path, f"{name[:100]} is over {MAX_GEOMETRY_BYTES // 2**20} MiB")
        with self.open(name) as member:
            return member.read(size)

    def read_json(self, name: str) -> bytes:
        """The text of a `.json` or `.json.gz` file, if it is small enough to parse."""
        with self.open(name) as member:
            return self._counted(name, gzip.open(member) if name.endswith(".gz") else member)

    def _counted(self, name: str, file: IO[bytes] | gzip.GzipFile) -> bytes:
        with _explaining_damage(self.path), file:
            text = file.read(MAX_JSON_BYTES + 1)
        if len(text) > MAX_JSON_BYTES or count_json_values(text) > MAX_JSON_VALUES:
            limits = f"{MAX_JSON_BYTES // 2**20} MiB or {MAX_JSON_VALUES:,} values"
            raise _too_large(self.path, f"{name[:100]} holds over {limits}")
        return text

    @contextmanager
    def unpacked(self, stream_id: str, suffix: str) -> Iterator[IO[bytes]]:
        """A stream's raw samples in a temporary file, because seeking in a zip is slow."""
        (name,) = [
            n for n, f in self.files.items() if f.stream_id == stream_id and n.endswith(suffix)
        ]
        name = raw if (raw := raw_path(name)) in self.files else name
        beside = self.path.parent if os.access(self.path.parent, os.W_OK) else None
        if self.files[name].size + SPARE_BYTES > shutil.disk_usage(beside or gettempdir()).free:
            raise UnavailableError(
                f"The disk has no room to unpack {name[:100]} and keep 1 GB for recording. "
                "Free some."
            )
        with self.open(name) as member, TemporaryFile(dir=beside) as file:
            shutil.copyfileobj(member, file, _PART_BYTES)
            file.seek(0)
            yield file

    def _find_manifest(self) -> tuple[str, dict[str, Any]]:
        named = {n: each for n, each in self._members.items() if n.rpartition("/")[2] == _MANIFEST}
        if sum(each.file_size for each in named.values()) > MAX_JSON_BYTES:
            raise _too_large(self.path, f"its manifests are over {MAX_JSON_BYTES // 2**20} MiB")
        texts = ((n, self._counted(n, self._archive.open(each))) for n, each in named.items())
        found = [(name.removesuffix(_MANIFEST), text) for name, text in texts if _FORMAT in text]
        if len(found) > 1:
            raise BadInputError(
                f"{self.path.name} holds {len(found)} sessions. Import each one's own zip."
            )
        if not found:
            raise BadInputError(
                f"{self.path.name} is no Deixis session: it has no {_MANIFEST} of one. If it holds "
                "other files to import, unpack it and give those."
            )
        return found[0][0], json.loads(found[0][1])


@contextmanager
def open_session_zip(path: Path) -> Iterator[SessionZip]:
    try:
        file = path.open("rb")
    except OSError as error:
        raise BadInputError(f"Cannot read {path.name}: {error.strerror}.") from error
    with file:
        if not zipfile.is_zipfile(path):
            if file.read(2) == b"PK":
                raise damaged(path, "it is cut off before its end")
            raise BadInputError(f"{path.name} is not a zip. {_AGAIN}")
        with _explaining_damage(path):
            # zipfile makes an object for every entry of the directory, and has no limit for them.
            end = vars(zipfile)["_EndRecData"](file)
            if end[vars(zipfile)["_ECD_SIZE"]] > _LARGEST_DIRECTORY_BYTES:
                raise _too_large(path, "its list of files is over 4 MiB")
            bundle = SessionZip(path, zipfile.ZipFile(file))
        yield bundle


@contextmanager
def _explaining_damage(path: Path) -> Iterator[None]:
    """zipfile raises errors of a dozen kinds, depending on which byte is wrong."""
    try:
        yield
    except DeixisError:
        raise
    except NotImplementedError as error:
        raise _unknown_compression(path) from error
    except Exception as error:
        raise damaged(path, first_line(error)) from error
