"""The images of a test case.

Templates, traces and fingerprints see only a short placeholder. The image takes its place as a request is sent.
"""

import base64
import hashlib
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from harness.common.errors import ConfigError, Where
from harness.common.files import read_bytes, shown
from harness.types import SYSTEM_ROLES, Message

MAX_IMAGE_BYTES = 20_000_000
IMAGE_TOKENS = 1_000
"""An estimate counts an image as so many tokens."""
IMAGE_ENDINGS = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff", ".avif", ".heic", ".svg", ".ico")
DATA_URL = re.compile(r"data:image/(?:png|jpeg|gif|webp);base64,[A-Za-z0-9+/]+={0,2}")
_SIGNATURES = {"png": rb"\x89PNG", "jpeg": rb"\xff\xd8\xff", "gif": rb"GIF8", "webp": rb"(?s)RIFF....WEBP"}
_PLACEHOLDER = re.compile(r"(?:data:image/\w+;base64,)?\[image ([0-9a-f]{12})\]")


class CaseImage(NamedTuple):
    id: str  # a digest of its content
    url: Callable[[], str]  # returns a data URL; a table's images would not all fit in memory
    where: Where

    @property
    def placeholder(self) -> str:
        return f"[image {self.id}]"


Images = Mapping[str, CaseImage]


def image_from(url: Callable[[], str], where: Where) -> CaseImage:
    return CaseImage(hashlib.sha256(url().encode()).hexdigest()[:12], url, where)


def image_in(path: Path, where: Where) -> CaseImage:
    return image_from(partial(_data_url, path, where), where)


def _data_url(path: Path, where: Where) -> str:
    data = read_bytes(path, MAX_IMAGE_BYTES)
    for kind, signature in _SIGNATURES.items():
        if re.match(signature, data):
            return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
    raise ConfigError(where, f"{shown(path)} is no PNG, JPEG, GIF or WebP image, which are all that models take.")


def image_part(image: CaseImage) -> dict[str, Any]:
    return {"type": "image_url", "image_url": {"url": image.url()}}


def shown_in(messages: Iterable[Message], images: Images) -> tuple[str, ...]:
    """Returns the ids of the images that these messages send."""
    if not images:
        return ()
    text = repr([message for message in messages if message.role == "user"])
    return tuple(name for name in dict.fromkeys(_PLACEHOLDER.findall(text)) if name in images)


def validate_places(messages: Iterable[Message], images: Images) -> None:
    for message in (each for each in messages if images and each.role in SYSTEM_ROLES):
        for name in images.keys() & _PLACEHOLDER.findall(repr(message)):
            problem = "the prompt puts this case's image in a system message, where no API takes one."
            raise ConfigError(images[name].where, f"{problem} Move it to a user's message.")


def with_images(messages: Iterable[Message], images: Images) -> list[Message]:
    """Returns the messages with each placeholder of a user's message replaced by its image."""
    sent = []
    for message in messages:
        if shown_in([message], images):
            content = message["content"]
            parts = content if isinstance(content, list) else [{"type": "text", "text": content}]
            message = message.with_fields({"content": [new for part in parts for new in _split(part, images)]})
        sent.append(message)
    return sent


def _split(part: Any, images: Images) -> list[Any]:
    if not (isinstance(part, dict) and isinstance(part.get("text"), str)):
        return [_filled(part, images)]
    parts, text, start = [], part["text"], 0
    for found in (found for found in _PLACEHOLDER.finditer(text) if found[1] in images):
        parts += [{**part, "text": text[start : found.start()]}, image_part(images[found[1]])]
        start = found.end()
    parts.append({**part, "text": text[start:]})
    return [each for each in parts if "text" not in each or each["text"].strip()]


def _filled(data: Any, images: Images, key: str = "") -> Any:
    """Fills in a part that the prompt itself wrote for an image. Under "data", an API takes base64 alone."""
    if isinstance(data, dict):
        return {name: _filled(value, images, name) for name, value in data.items()}
    if isinstance(data, str) and (found := _PLACEHOLDER.fullmatch(data)) and found[1] in images:
        url = images[found[1]].url()
        return url.partition(",")[2] if key == "data" else url
    return data
