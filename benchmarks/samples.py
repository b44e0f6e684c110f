"""Seeded inputs that look enough like real ones to calibrate and judge a quantised model on."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from . import zoo
from .networks import Feeds

MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def sentences() -> list[str]:
    """Real prose: that of the licence and the manual."""
    root = Path(__file__).parents[1]
    pages = [root / "LICENSE", *sorted((root / "docs").glob("*.md"))]
    text = " ".join(" ".join(page.read_text("utf-8") for page in pages).split())
    return list(dict.fromkeys(re.findall(r"(?<=\. )[A-Z][A-Za-z ,'-]{40,200}\.", text)))


def tokenized(texts: list[str]) -> list[Feeds]:
    """For MiniLM."""
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(zoo.MINILM, "tokenizer.json"))
    tokenizer.padding = None
    encode = tokenizer.compile().encode
    return [
        {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        for ids in (np.array([encode(text).ids]) for text in texts)
    ]


def pages(count: int, seed: int) -> list[Feeds]:
    """For the text detector: printed lines, in many sizes, inks and tints of paper."""
    from PIL import Image, ImageDraw

    rng, lines, made = np.random.default_rng(seed), sentences(), []
    for _ in range(count):
        width, height = (32 * int(n) for n in rng.integers(10, 17, 2))
        image = Image.new("RGB", (width, height), tuple(rng.integers(200, 256, 3)))
        top, ink = int(rng.integers(8, 40)), tuple(rng.integers(0, 90, 3))
        while top < height - 40:
            size, left = int(rng.integers(13, 30)), int(rng.integers(8, 60))
            line = rng.choice(lines)[: int(rng.uniform(0.8, 1.7) * width / size)]
            ImageDraw.Draw(image).text((left, top), line, ink, font_size=size)
            top += int(size * rng.uniform(1.5, 3))
        pixels = (np.asarray(image, np.float32) / 255 - MEAN) / STD
        made.append({"x": pixels.transpose(2, 0, 1)[None].copy()})
    return made
