"""A long run: python -m tests.formats.fuzz onnx --count 20000 --keep faults"""

import argparse
import os
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

from tests.formats.fuzz.campaign import FORMATS, mutants
from tests.formats.fuzz.worker import Worker


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("format", choices=FORMATS)
    parser.add_argument("--count", type=int, default=20_000)
    parser.add_argument("--first", type=int, default=0, help="the number of the first mutant")
    parser.add_argument("--keep", type=Path, help="a folder for each fault's file and traceback")
    given = parser.parse_args()
    corpus = Path(os.environ["ANYOP_CORPUS"]) if os.environ.get("ANYOP_CORPUS") else None
    numbers, stages = range(given.first, given.first + given.count), Counter()
    with closing(Worker()) as worker:
        for number, mutant in mutants(given.format, numbers, corpus=corpus, is_wide=True):
            stage, fault, details = worker(*mutant)
            stages[stage] += 1
            if fault:
                print(number, fault, flush=True)
            if fault and given.keep:
                given.keep.mkdir(exist_ok=True)
                (given.keep / f"{number}.{given.format}").write_bytes(mutant.content)
                (given.keep / f"{number}.{given.format}.txt").write_text(f"{fault}\n{details}")
    print(given.format, dict(stages.most_common()))
    return bool(stages["fault"])


sys.exit(main())
