"""The requests of docs/gallery.md. With DRAW_GALLERY=1, they also draw its images anew."""

import io
import os
import re
from pathlib import Path

import pytest
from PIL import Image

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "gallery.md").read_text()
LESSONS = {
    name: (path, body)
    for path, name, body in re.findall(
        r"curl 'localhost:8000(\S+)' -o (\S+) --json '([^']+)'", PAGE
    )
}


def test_every_image_has_its_request():
    assert list(LESSONS) == re.findall(r"\(images/gallery/(\S+)\)", PAGE)
    assert set(LESSONS) == {file.name for file in (DOCS / "images/gallery").iterdir()}


@pytest.mark.parametrize("name", LESSONS)
def test_a_lesson_is_drawn(client, name):
    (path, body), file = LESSONS[name], DOCS / "images/gallery" / name
    reply = client.post(path, content=body, headers={"Content-Type": "application/json"})
    assert reply.status_code == 200, reply.text
    image = Image.open(io.BytesIO(reply.content)).convert("RGB")
    image.thumbnail((image.width * 2 // 3, image.height), Image.Resampling.LANCZOS)
    if os.environ.get("DRAW_GALLERY"):
        image.quantize(128, Image.Quantize.MAXCOVERAGE, kmeans=100).save(file, optimize=True)
    with Image.open(file) as shown:
        assert image.size == shown.size
