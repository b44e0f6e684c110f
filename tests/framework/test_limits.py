import pytest

import anyop
from anyop.framework.errors import InvalidAttributeError, LimitError
from anyop.framework.limits import Limit


def test_a_refusal_gives_both_amounts_and_the_setting():
    Limit.nesting_depth.require(32, "the branches")
    with pytest.raises(LimitError, match=r"(?s)33 levels.* is 32.*ANYOP_MAX_NESTING_DEPTH"):
        Limit.nesting_depth.require(33, "the branches")


def test_the_context_comes_before_the_environment(monkeypatch):
    monkeypatch.setenv("ANYOP_MAX_ARENA_BYTES", "100")
    with anyop.use_limits(arena_bytes=7), anyop.use_limits(nesting_depth=3):
        assert (Limit.arena_bytes.current(), Limit.nesting_depth.current()) == (7, 3)
    assert (Limit.arena_bytes.current(), Limit.nesting_depth.current()) == (100, 32)


def test_a_limit_is_a_whole_number(monkeypatch):
    with (
        pytest.raises(InvalidAttributeError, match="arena_bytes"),
        anyop.use_limits(arena_bytes=-1),
    ):
        pass
    monkeypatch.setenv("ANYOP_MAX_ARENA_BYTES", "4G")
    with pytest.raises(InvalidAttributeError, match="ANYOP_MAX_ARENA_BYTES"):
        Limit.arena_bytes.current()
