"""Downloads from the Hugging Face Hub."""

import re
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from huggingface_hub import constants, errors, hf_hub_download, snapshot_download
from huggingface_hub.utils.tqdm import tqdm

from ...errors import SettingError
from .convert import SIZE_RATIO, Checkpoint
from .source import Source


def download_file(source: Source, folder: Path) -> Path:
    """Download one GGUF file into `folder`."""
    if re.search(r"-\d{5}-of-\d{5}\.gguf$", source.file):
        raise SettingError(
            f"{source.name} is one part of a split model. Download all parts into one folder with "
            "`hf download`, and name the first as local:PATH.gguf."
        )
    with _explained(source):
        size = hf_hub_download(source.repo, source.file, dry_run=True).file_size
    _check_room(source, {folder: size or 0})
    with _explained(source):
        return Path(hf_hub_download(source.repo, source.file, local_dir=folder))


def download_weights(source: Source, output: Path) -> tuple[Checkpoint, list[Path]]:
    """Download a repository into the Hub's own cache, if it can be converted and that fits in `output`."""
    with _explained(source):
        wanted = ["config.json", "tokenizer.json", "model*.safetensors"]
        files = snapshot_download(source.repo, allow_patterns=wanted, dry_run=True, tqdm_class=_NoBar)
    names = {file.filename for file in files}
    shards = [file for file in files if file.filename.endswith(".safetensors")]
    if not shards or not names >= {"config.json", "tokenizer.json"}:
        raise SettingError(
            f"{source.repo} does not hold a model in safetensors form. "
            f"If it has GGUF files, name one: local:{source.repo}/FILE.gguf."
        )

    # One file at a time: an interrupt would have to wait for the threads of snapshot_download.
    def get(name: str) -> Path:
        with _explained(source):
            return Path(hf_hub_download(source.repo, name, revision=files[0].commit_hash))

    checkpoint = Checkpoint.read(source.repo, get("config.json"), get("tokenizer.json"))
    to_download = sum(shard.file_size or 0 for shard in shards if shard.will_download)
    to_write = int(sum(shard.file_size or 0 for shard in shards) * SIZE_RATIO)
    _check_room(source, {Path(constants.HF_HUB_CACHE): to_download, output: to_write})
    return checkpoint, sorted(get(shard.filename) for shard in shards)


class _NoBar(tqdm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs | {"disable": True})  # type: ignore[no-untyped-call]


def _check_room(source: Source, sizes: dict[Path, int]) -> None:
    per_disk: Counter[int] = Counter()
    for folder, size in sizes.items():
        per_disk[folder.stat().st_dev] += size
    for folder in sizes:
        needed, free = per_disk[folder.stat().st_dev], shutil.disk_usage(folder).free
        if needed > free:
            raise SettingError(
                f"{source.name} needs {needed / 1e9:.2f} GB on the disk of {folder}, which has "
                f"{free / 1e9:.2f} GB free. Make room, or set NOTEBOOK_AGENT_CACHE (models) and "
                "HF_HOME (downloads) to folders on another disk."
            )


@contextmanager
def _explained(source: Source) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The Hub's client lets through errors of its HTTP and Xet libraries.
        if type(error).__module__ == "builtins" and getattr(error, "errno", None):
            raise  # The disk's fault, not the Hub's.
        cause: BaseException = error
        while cause.__cause__ and not isinstance(cause, errors.HfHubHTTPError):
            cause = cause.__cause__
        refused = isinstance(cause, errors.HfHubHTTPError) and cause.response.status_code in (401, 403, 404)
        if refused or isinstance(cause, errors.HFValidationError):
            raise SettingError(
                f"Hugging Face has no {source.name} that you may download. Check the name; for a private or "
                "gated model, get access and run `hf auth login`. A file of your own is local:./PATH.gguf."
            ) from error
        reason = str(cause).strip().partition("\n")[0] or type(cause).__name__
        raise SettingError(
            f"Could not download {source.name} from {constants.ENDPOINT} ({reason}). "
            "Check the connection and run the command again; finished files are kept."
        ) from error
