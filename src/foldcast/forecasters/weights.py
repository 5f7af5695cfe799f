"""Where pretrained weights come from: a folder, or the Hugging Face hub."""

import threading
from functools import cache
from pathlib import Path

from foldcast.errors import ModelError
from foldcast.keys import file_digest

FILES = ("config.json", "model.safetensors")

# Tasks share loaded models, and the lazy imports of transformers fail when two threads race through them.
LOADING = threading.RLock()


def locate(source: Path | str, advice: str) -> Path:
    """The folder of a checkpoint. A string names one on the hub, which is asked only for files not yet cached."""
    if isinstance(source, str):
        return _download(source, advice)
    for name in FILES:
        if not (source / name).is_file():
            raise ModelError(f"{source / name} is missing: {advice}")
    return source


def source_key(source: Path | str) -> list[str] | str:
    """A key that follows a folder's content and not its path."""
    if isinstance(source, str):
        return source
    files = [source / name for name in FILES if (source / name).is_file()]
    return [_digest(file, file.stat().st_ctime_ns, file.stat().st_size) for file in files]


@cache
def _digest(file: Path, *_stamp: int) -> str:
    return file_digest(file)


def _download(repository: str, advice: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = [try_to_load_from_cache(repository, name) for name in FILES]
        files = [path for path in cached if isinstance(path, str)]
        if len(files) < len(FILES):
            files = [str(hf_hub_download(repository, name)) for name in FILES]
    except Exception as error:  # the client raises its own, its HTTP library's and the system's errors
        cause = str(error).strip().partition("\n")[0]
        raise ModelError(f"cannot download {repository} from the Hugging Face hub ({cause}): {advice}") from error
    return Path(files[0]).parent
