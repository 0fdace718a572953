"""The container of a saved solution: a NumPy ``.npz`` of arrays and a JSON header, no pickle."""

import json
import os
import shutil
import uuid
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

FilePath = str | os.PathLike[str]


def write_archive(path: FilePath, contents: dict[str, Any]) -> None:
    """Write a temporary file and rename it, so that a failure leaves an existing file intact."""
    arrays: dict[str, Any] = {}

    def store_array(leaf: Any) -> dict[str, str]:
        arrays[name := str(len(arrays))] = np.asarray(leaf)
        return {"array": name}

    header = json.dumps(contents, default=store_array).encode()
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save {path}: there is no directory {target.parent}.")
    temporary_path = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with temporary_path.open("xb") as file:
            if target.exists():  # before any data, which the old permissions may protect
                shutil.copymode(target, temporary_path)
            np.savez(file, allow_pickle=False, header=np.frombuffer(header, np.uint8), **arrays)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)


def read_archive(path: FilePath, max_version: int) -> dict[str, Any]:
    def restore_array(item: dict[str, Any]) -> Any:
        return arrays[item["array"]] if isinstance(item.get("array"), str) else item

    with Path(path).expanduser().open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                arrays = dict(archive)
            header = arrays["header"].tobytes()
            if 1 <= (version := int(json.loads(header)["format"])) <= max_version:
                return json.loads(header, object_hook=restore_array)
        except (zipfile.BadZipFile, KeyError, ValueError, EOFError, OSError, RuntimeError) as error:
            raise ValueError(f"{path} is damaged, or was not written by Solution.save.") from error
    advice = f"Upgrade pinn_utils: this version reads formats up to {max_version}."
    raise ValueError(f"{path} has format version {version}. {advice}")
