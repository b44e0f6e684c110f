"""What an ARM system says of its processor. `make conform-arm` asks a real Linux."""

import pytest

from anyop.backends.numpy.native import target

HWCAP_ASIMDDP, HWCAP2_I8MM = 1 << 20, 1 << 13


@pytest.mark.parametrize(
    ("words", "features"),
    [
        ({16: ~HWCAP_ASIMDDP, 26: ~HWCAP2_I8MM}, {"neon"}),
        ({16: HWCAP_ASIMDDP, 26: 0}, {"neon", "dotprod"}),
        ({16: HWCAP_ASIMDDP, 26: HWCAP2_I8MM}, {"neon", "dotprod", "i8mm"}),
    ],
)
def test_linux_is_asked_for_its_capabilities(monkeypatch, words, features):
    monkeypatch.setattr(target, "_linux_capabilities", words.get)
    assert target._arm_features("linux") == features


def test_macos_is_asked_by_name_and_other_systems_get_plain_neon(monkeypatch):
    monkeypatch.setattr(target, "_macos_setting", {b"hw.optional.arm.FEAT_DotProd": 1}.get)
    assert target._arm_features("darwin") == {"neon", "dotprod"}
    assert target._arm_features("win32") == {"neon"}
