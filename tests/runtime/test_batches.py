"""`map_batches` over Dask arrays."""

import dask
import dask.array as da
import pytest
from dask.distributed import Client, LocalCluster

import anyop
from anyop.runtime.program import Program
from tests.backends.samples import assert_agree, load, real, unet

IMAGES = real(7, 3, 4, 6)
SCALED = "g (float[{0}, 2] x, float[{1}] s) => (float[{0}, 2] y) {{ y = Mul (x, s) }}"


@pytest.mark.parametrize("backend", [None, "jax"])
def test_outputs_are_lazy_and_declared_exactly(backend, monkeypatch):
    model = anyop.compile(unet(), backend, outputs=["mask", "small"])
    with monkeypatch.context() as patch:
        patch.setattr(Program, "__call__", lambda *_: pytest.fail("the model ran"))
        lazy = anyop.map_batches(model, image=da.from_array(IMAGES, chunks=(3, 2, 2, 6)))
    assert lazy["small"].chunks == ((3, 3, 1), (4,), (2,), (3,))
    (got,) = dask.compute(lazy)
    for name, want in model(IMAGES).items():
        assert lazy[name].dtype == want.dtype
        assert_agree(got[name], want)


def test_a_fixed_batch_size_decides_the_chunks_and_other_arrays_go_whole():
    model, x, s = anyop.compile(load(SCALED.format(2, 2))), real(6, 2), real(2)
    y = anyop.map_batches(model, da.from_array(x, chunks=5), s)["y"]
    assert y.chunks[0] == (2, 2, 2)
    assert_agree(y.compute(), x * s)


def test_several_dask_arrays_are_chunked_alike():
    model, (x, s) = anyop.compile(load(SCALED.format("N", "N, 2"))), real(2, 6, 2)
    y = anyop.map_batches(model, da.from_array(x, chunks=4), da.from_array(s, chunks=1))["y"]
    assert_agree(y.compute(), x * s)


@pytest.mark.parametrize(
    ("text", "inputs", "message"),
    [
        (SCALED.format(2, 2), [da.from_array(real(5, 2)), real(2)], "batches of 2"),
        (SCALED.format("N", 2), [real(4, 2), real(2)], "needs a Dask array"),
        (SCALED.format("N", 2), [da.ones((4, 2)), real(2)], "got float64"),
        (SCALED.format("N", 2), [da.ones((4, 2)), da.ones(2)], "batch axes of one length"),
        (SCALED.format("N", 2), [da.ones((4, 2))[da.ones(4) > 0], real(2)], "unknown size"),
        (
            "g (double[N, 2] x) => (double[2, N] y) { y = Transpose (x) }",
            [da.ones((3, 2))],
            r"'y' is float64\[2, 3\] for a batch of 3",
        ),
    ],
)
def test_refusals(text, inputs, message):
    with pytest.raises(anyop.AnyopError, match=message):
        anyop.map_batches(anyop.compile(load(text)), *inputs)


def test_each_worker_process_compiles_once():
    def count_compiles():
        compile, Program.compiles = Program.__init__, 0

        def counted(*arguments, **options):
            Program.compiles += 1
            compile(*arguments, **options)

        Program.__init__ = counted

    model = anyop.compile(unet(), "numpy", threads=1)
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 2}
    with LocalCluster(n_workers=2, **local) as cluster, Client(cluster) as client:
        client.run(count_compiles)
        workers = list(client.nthreads())
        for allowed in workers[:1], workers[1:], workers:
            lazy = anyop.map_batches(model, da.from_array(IMAGES, chunks=(2, -1, -1, -1)))
            got = client.compute(lazy["mask"], workers=allowed).result()
            assert_agree(got, model(IMAGES)["mask"])
        assert list(client.run(lambda: Program.compiles).values()) == [1, 1]
