"""Streams of calls as programs make them, in which each sentence, page or token has a new size.

python -m benchmarks.streams [STREAM | DECODER.onnx ...] [--threads 2] [--warm-up 8]

A decoder is a language model whose keys and values go in and out under Optimum's names. It gets a
prompt of 32 tokens and then one token a call. After the warm-up, engines take turns on the same
calls, and the mean counts, so whatever is planned on the way does too. anyop then makes more calls,
each twice, which shows what a new size costs beside a repeated one.
"""

from __future__ import annotations

import argparse
import itertools
import statistics
import time
from collections.abc import Callable, Generator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np

import anyop

from . import engines, zoo
from .engines import Feeds
from .harness import ROUNDS, Timing, distance, ratio
from .machine import read_bandwidth

#: Yields the inputs of each call, and is sent its outputs.
Calls = Generator[Feeds, list[np.ndarray], None]

ENGINES = {
    "anyop": engines.open_anyop,
    "onnxruntime": engines.open_onnxruntime,
    "openvino": engines.open_openvino,
}


def _shuffled(rng: np.random.Generator, *ranges: range) -> itertools.cycle:
    return itertools.cycle(rng.permutation(list(itertools.product(*ranges))))


def sentences(rng: np.random.Generator) -> Calls:
    for batch, length in _shuffled(rng, range(1, 4), range(5, 65)):
        ids = rng.integers(1000, 20000, (batch, length))
        yield {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}


def pages(rng: np.random.Generator) -> Calls:
    for height, width in _shuffled(rng, *[range(256, 769, 32)] * 2):
        yield {"x": zoo.image(height, width, rng)}


def lines(rng: np.random.Generator) -> Calls:
    for (width,) in _shuffled(rng, range(40, 640)):
        yield {"x": zoo.image(48, width, rng)}


def utterances(rng: np.random.Generator) -> Calls:
    for (length,) in _shuffled(rng, range(10, 70)):
        phonemes = rng.integers(3, 60, (1, length))
        yield zoo.phonemes(rng) | {"input": phonemes, "input_lengths": np.array([length])}


def chunks(rng: np.random.Generator) -> Calls:
    """One size throughout, but so little arithmetic that the call itself counts."""
    draw = zoo.MODELS["silero_vad"][1]
    _, state = yield draw(rng)
    while True:
        _, state = yield draw(rng) | {"state": state}


def tokens(path: str, rng: np.random.Generator) -> Calls:
    graph = anyop.load(path)
    ports = {value.name for value in graph.inputs}
    outputs = [name.replace("present", "past_key_values") for name in graph.outputs]
    past = {
        name: np.zeros((1, value.shape[1], 0, value.shape[3]), value.dtype.numpy)
        for name, value in zip(outputs, graph.outputs.values(), strict=True)
        if name in ports
    }
    del graph
    length = 0
    for new in itertools.chain([32], itertools.repeat(1)):
        feeds = {
            "input_ids": rng.integers(100, 5000, (1, new)),
            "attention_mask": np.ones((1, length + new), np.int64),
            "position_ids": np.arange(length, length + new)[None],
        }
        results = yield {name: x for name, x in feeds.items() if name in ports} | past
        past, length = {name: results[outputs.index(name)] for name in past}, length + new


class Stream(NamedTuple):
    model: str
    calls: Callable[[np.random.Generator], Calls]
    calls_in_a_turn: int


STREAMS = {
    "sentences": Stream("minilm", sentences, 30),
    "sentences_int8": Stream("minilm_int8", sentences, 30),
    "pages": Stream("ocr_det", pages, 10),
    "lines": Stream("ocr_rec", lines, 20),
    "utterances": Stream("piper", utterances, 6),
    "chunks": Stream("silero_vad", chunks, 1000),
}


class Row(NamedTuple):
    name: str
    timings: dict[str, Timing]  # with the mean call
    new_over_repeated: float
    share_of_bandwidth: str  # that reading a decoder's file for each token would take

    def __str__(self) -> str:
        times = "  ".join(f"{k} {t.seconds * 1e3:8.2f} ms" for k, t in self.timings.items())
        ratios = f"ratio {ratio(self.timings):.2f}  new over repeated {self.new_over_repeated:.2f}"
        return f"{self.name:16} {times}  {ratios}  {self.share_of_bandwidth}"


class _Runner:
    """One engine on one stream, in a process of its own."""

    current: _Runner

    def __init__(self, engine: str, path: str, stream: Stream, threads: int) -> None:
        self.session = ENGINES[engine](path, threads)
        self.calls = stream.calls(np.random.default_rng(10))
        self.outputs = None
        _Runner.current = self

    def call(self, feeds: Feeds) -> float:
        began = time.perf_counter()
        self.outputs = self.session(feeds)
        return time.perf_counter() - began


def _turn(count: int) -> Timing:
    runner = _Runner.current
    seconds = statistics.mean(runner.call(runner.calls.send(runner.outputs)) for _ in range(count))
    time.sleep(0.15)  # lets this engine's threads stop spinning
    return Timing(seconds, np.array(runner.outputs[0]))


def _new_over_repeated(count: int) -> float:
    runner, ratios = _Runner.current, []
    for _ in range(count):
        feeds = runner.calls.send(runner.outputs)
        ratios.append(runner.call(feeds) / runner.call(feeds))
    return statistics.median(ratios)


def measure(name: str, threads: int, warm_up: int = 8) -> Row:
    """Raises if anyop's result is wrong, so that no such time is ever reported."""
    if name in STREAMS:
        stream, path = STREAMS[name], str(zoo.model(STREAMS[name].model))
    else:
        stream, path = Stream(name, partial(tokens, name), 20), name
        name = Path(path).parent.name if Path(path).stem == "model" else Path(path).stem
    turns: dict[str, list[Timing]] = {engine: [] for engine in ENGINES}
    with ExitStack() as stack:
        pools = {}
        for engine in ENGINES:
            pool = ProcessPoolExecutor(
                1, get_context("spawn"), _Runner, (engine, path, stream, threads)
            )
            pools[engine] = stack.enter_context(pool)
            pool.submit(_turn, 1 + warm_up).result()
        for _ in range(ROUNDS):
            for engine, pool in pools.items():
                turns[engine].append(pool.submit(_turn, stream.calls_in_a_turn).result())
        overhead = pools["anyop"].submit(_new_over_repeated, stream.calls_in_a_turn).result()

    def from_onnxruntime(engine: str) -> float:
        pairs = zip(turns[engine], turns["onnxruntime"], strict=True)
        return max(distance(got.result, want.result) for got, want in pairs)

    # Where the peers disagree (scales found at run time, saturated outputs), allow twice that.
    error, allowed = from_onnxruntime("anyop"), max(1e-4, 2 * from_onnxruntime("openvino"))
    if not error <= allowed:
        raise SystemExit(f"{name}: the error is {error:.1e}, over {allowed:.1e}")
    timings = {
        engine: each[-1]._replace(seconds=statistics.mean(turn.seconds for turn in each))
        for engine, each in turns.items()
    }
    if name in STREAMS:
        return Row(name, timings, overhead, "")
    size = sum(each.stat().st_size for each in Path(path).parent.glob(f"{Path(path).name}*"))
    share = size / timings["anyop"].seconds / read_bandwidth(threads)
    return Row(name, timings, overhead, f"{share:.0%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("streams", nargs="*", default=STREAMS)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--warm-up", type=int, default=8, help="calls that are not counted")
    options = parser.parse_args()
    for each in options.streams:
        print(measure(each, options.threads, options.warm_up), flush=True)
