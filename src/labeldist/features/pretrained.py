"""Pretrained text and image encoders in ONNX format, from a model hub or a folder.

ONNX files hold a graph and its weights, so running one needs neither PyTorch nor the author's code.
"""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from labeldist._base.errors import InputError, import_extra
from labeldist._base.types import Array

_GRAPHS = ("onnx/model.onnx", "model.onnx")
_SIDE_FILES = [
    "onnx/model.onnx_data",
    "model.onnx_data",
    "tokenizer.json",
    "preprocessor_config.json",
    "sentence_bert_config.json",
    "1_Pooling/config.json",
]
_POOLED_OUTPUTS = ("sentence_embedding", "image_embeds", "text_embeds")
_MAX_TOKENS = 256
_EXAMPLE = "Xenova/all-MiniLM-L6-v2"


class Pretrained:
    """An encoder at one revision: a commit on the hub, or a digest of a folder's files."""

    def __init__(self, name: str, revision: str | None = None) -> None:
        is_local = revision.startswith("sha256:") if revision else Path(name).is_dir()
        self.folder = Path(name).resolve() if is_local else _download(name, revision)
        self.name = str(self.folder) if is_local else name
        graphs = [self.folder / graph for graph in _GRAPHS if (self.folder / graph).is_file()]
        if not graphs:
            raise InputError(
                f"The encoder {name!r} has no onnx/model.onnx or model.onnx. Name an ONNX export, "
                f"such as {_EXAMPLE}, or a folder that holds one."
            )
        self._graph = graphs[0]
        self.revision = _digest(self.folder) if is_local else self.folder.name
        if revision not in (None, self.revision):
            raise InputError(
                f"The encoder in {name} has changed since the model was fitted. "
                "Put the original files back, or fit the model again."
            )
        self.kind = "text" if (self.folder / "tokenizer.json").is_file() else "image"
        if self.kind == "image" and not self._settings("preprocessor_config.json"):
            raise InputError(
                f"The encoder {name!r} needs a tokenizer.json for text, or a "
                "preprocessor_config.json for images."
            )

    def embed(self, items: Sequence[str]) -> Array:
        """Return a vector of length 1 for each text or image path."""
        inputs = self._tokens(items) if self.kind == "text" else self._pixels(items)
        needed = [given.name for given in self._session.get_inputs()]
        if lacking := set(needed) - set(inputs):
            raise InputError(
                f"{self.name!r} is not a plain {self.kind} encoder: it also needs {min(lacking)!r}."
            )
        offered = [output.name for output in self._session.get_outputs()]
        wanted = next((name for name in _POOLED_OUTPUTS if name in offered), offered[0])
        [states] = self._session.run([wanted], {name: inputs[name] for name in needed})
        vectors = self._pool(states.astype(np.float32), inputs.get("attention_mask"))
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)

    def _pool(self, states: Array, mask: Array | None) -> Array:
        if states.ndim == 4:
            return states.mean(axis=(2, 3))
        if states.ndim == 2:
            return states
        if mask is None or self._settings("1_Pooling/config.json").get("pooling_mode_cls_token"):
            return states[:, 0]
        return np.einsum("btd,bt->bd", states, mask.astype(np.float32))

    def _tokens(self, texts: Sequence[str]) -> dict[str, Array]:
        encoded = [self._tokenizer.encode(text).ids for text in texts]
        ids = np.zeros((len(texts), max(map(len, encoded))), dtype=np.int64)
        mask = np.zeros_like(ids)
        for i, tokens in enumerate(encoded):
            ids[i, : len(tokens)], mask[i, : len(tokens)] = tokens, 1
        return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}

    def _pixels(self, paths: Sequence[str]) -> dict[str, Array]:
        settings = self._settings("preprocessor_config.json")
        pixels = np.stack([_read_image(path, settings) for path in paths]).astype(np.float32)
        if settings.get("do_rescale", True):
            pixels *= settings.get("rescale_factor", 1 / 255)
        if settings.get("do_normalize", True):
            pixels -= np.float32(settings.get("image_mean", 0))
            pixels /= np.float32(settings.get("image_std", 1))
        return {"pixel_values": pixels.transpose(0, 3, 1, 2)}

    def _settings(self, name: str) -> dict[str, Any]:
        path = self.folder / name
        return json.loads(path.read_bytes()) if path.is_file() else {}

    @cached_property
    def _tokenizer(self) -> Any:
        tokenizers = _extra("tokenizers")
        tokenizer = tokenizers.Tokenizer.from_file(str(self.folder / "tokenizer.json"))
        limit = self._settings("sentence_bert_config.json").get("max_seq_length", _MAX_TOKENS)
        tokenizer.padding, tokenizer.truncation = None, tokenizers.Truncation(limit)
        return tokenizer.compile()

    @cached_property
    def _session(self) -> Any:
        runtime = _extra("onnxruntime")
        options = runtime.SessionOptions()
        options.log_severity_level = 3
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            return runtime.InferenceSession(str(self._graph), options, ["CPUExecutionProvider"])
        except Exception as error:  # the runtime's errors share no narrower base
            raise InputError(f"{self._graph} is not a model that can be run: {error}") from error


def _download(name: str, revision: str | None) -> Path:
    files = [*_GRAPHS, *_SIDE_FILES]
    fetch = partial(_extra("huggingface_hub").snapshot_download, name, allow_patterns=files)
    try:
        if revision:  # a commit never changes, so a copy at hand needs no network
            with suppress(OSError):
                return Path(fetch(revision=revision, local_files_only=True))
        with _extra("huggingface_hub.utils").disable_progress_bars():
            return Path(fetch(revision=revision))
    except (OSError, ValueError) as error:
        raise InputError(
            f"The encoder {name!r} is not a folder, and could not be fetched from the model hub "
            f"({str(error).strip().splitlines()[0]}). Check the connection and the name; "
            f"{_EXAMPLE} is one."
        ) from error


def _digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in (folder / name for name in [*_GRAPHS, *_SIDE_FILES]):
        if path.is_file():
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return f"sha256:{digest.hexdigest()}"


def _read_image(path: str, settings: dict[str, Any]) -> Array:
    """Resize and crop as the encoder's preprocessor_config.json says."""
    images, operations = _extra("PIL.Image"), _extra("PIL.ImageOps")
    try:
        with images.open(path) as file:
            image = operations.exif_transpose(file).convert("RGB")
    except (OSError, images.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be read as an image ({error}).") from error
    size, resample = settings.get("size", 224), settings.get("resample", 3)
    crop = settings.get("crop_size") if settings.get("do_center_crop", True) else None
    keeps_shape = crop or "crop_pct" in settings or (isinstance(size, dict) and "width" not in size)
    final = _width_and_height(crop or size)
    if not keeps_shape:
        return np.asarray(image.resize(final, resample))
    scale = min(_width_and_height(size)) / settings.get("crop_pct", 1) / min(image.size)
    # Cropping first keeps a long, thin image from being enlarged whole.
    left, top = (max(image.size[k] - final[k] / scale, 0) / 2 for k in (0, 1))
    box = (left, top, image.width - left, image.height - top)
    return np.asarray(image.resize(final, resample, box))


def _width_and_height(size: int | dict[str, int]) -> tuple[int, int]:
    if isinstance(size, int):
        return size, size
    if "width" in size:
        return size["width"], size["height"]
    return size["shortest_edge"], size["shortest_edge"]


def _extra(module: str) -> ModuleType:
    return import_extra(module, "embed", "Embedding text or images")
