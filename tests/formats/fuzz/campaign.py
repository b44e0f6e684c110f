"""Numbered mutants of each format. A format, its seeds and a number always give the same file."""

import numpy as np

from tests.formats.fuzz import mutations, seeds

FORMATS = {
    "onnx": (seeds.onnx_seeds, mutations.damage_onnx),
    "tflite": (seeds.tflite_seeds, mutations.damage_tflite),
    "onednn": (seeds.onednn_seeds, mutations.damage_onednn),
}
_BYTE_LEVEL = 0.2  # the share of mutants whose bytes are damaged, rather than their structure


def mutants(format, numbers, *, corpus=None, is_wide=False):
    make_seeds, damage = FORMATS[format]
    pool = make_seeds(corpus, is_wide)
    for number in numbers:
        dice = mutations.Dice(f"{format} {number}")
        content, feeds = dice.choice(pool)
        if dice.random() < _BYTE_LEVEL:
            content = mutations.damage_bytes(dice, content)
        else:
            for _ in range(dice.choice((1, 1, 1, 2, 3))):
                content = damage(dice, content)
        if dice.random() < 0.2:  # indices and sizes arrive at run time too
            feeds = tuple(dice.elements(x) if _is_integer(x) else x for x in feeds)
        yield number, seeds.Seed(content, feeds)


def _is_integer(x):
    return isinstance(x, np.ndarray) and x.dtype.kind in "iu"
