"""Gives one interface to the folders that files are published to: a store's, or HDFS's."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from watcherd.contract.access import Credentials, HdfsAccess
from watcherd.contract.places import Place
from watcherd_jobs.lake import Lake
from watcherd_jobs.lake.filesystems import upload
from watcherd_jobs.publish.targets.hdfs import HdfsFolder


class Folder(Protocol):
    def names(self, folder: str) -> list[str]:
        """Returns the names directly inside a folder. A sub-folder's name ends with `/`."""

    def read(self, path: str) -> bytes: ...

    def put(self, file: Path, path: str) -> None:
        """Uploads a local file. A reader sees the old content or the new, never a part."""

    def remove(self, path: str) -> None: ...


@dataclass(frozen=True)
class StoreFolder:
    lake: Lake

    def names(self, folder: str) -> list[str]:
        return [one.base_name + ("" if one.is_file else "/") for one in self.lake.listing(folder)]

    def read(self, path: str) -> bytes:
        return self.lake.read_bytes(path) or b""

    def put(self, file: Path, path: str) -> None:
        if not self.lake.place.is_local:
            with file.open("rb") as source:
                upload(self.lake.place / path, self.lake.credentials, source)
            return
        folder, _, name = path.rpartition("/")
        draft = f"{folder}/.{name}.draft"
        self.lake.make_folder(folder)
        shutil.copyfile(file, self.lake.full_path(draft))
        self.lake.sync([draft])
        self.lake.filesystem.move(self.lake.full_path(draft), self.lake.full_path(path))
        self.lake.sync([path])  # before the record that it was sent

    def remove(self, path: str) -> None:
        self.lake.delete(path)


def open_folder(place: Place, credentials: Credentials) -> Folder:
    if isinstance(access := credentials.targets.get(place.connection or ""), HdfsAccess):
        return HdfsFolder(access, place.path.rstrip("/"))
    return StoreFolder(Lake(place, credentials))
