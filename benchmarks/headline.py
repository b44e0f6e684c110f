"""The README's paragraph on speed and its chart, both made from the manual's tables."""

from __future__ import annotations

from html import escape

from .pages import PERFORMANCE, ROOT, rewrite, rows_of, written


def _ratios(section: str) -> dict[str, float]:
    return {next(iter(row.values())): float(row["Ratio"]) for row in rows_of(section)}


def write() -> None:
    sections = {"One size": "two-threads", "A new size in every call": "streams"}
    groups = {title: _ratios(section) for title, section in sections.items()}
    PERFORMANCE.with_suffix(".svg").write_text(_chart(groups))
    rows = []
    for title, ratios in groups.items():
        worst = max(ratios, key=ratios.__getitem__)
        mean = float(written(sections[title]).split()[-1].rstrip("."))  # it ends the section
        rows.append(f"- {title}: **{mean:.2f}** over {len(ratios)} models. ")
        rows[-1] += f"The worst is {worst}, at {ratios[worst]:.2f}."
    start = {row["Runtime"]: row["Seconds"] for row in rows_of("startup")}
    lines = [
        "This is anyop's time over that of the faster of ONNX Runtime and OpenVINO, as a geometric",
        f"mean, on {written('machine').partition('.')[0].partition(', Linux')[0]}:\n",
        *rows,
        f"\nA first ResNet-50 result takes {start['anyop, saved model']} s from a saved model and "
        f"{start['anyop, no cache']} s from a new ONNX file.",
        f"ONNX Runtime takes {start['onnxruntime']} s.",
    ]
    rewrite("headline", "\n".join(lines), ROOT / "README.md")


def _chart(groups: dict[str, dict[str, float]]) -> str:
    """A bar for each model, against a line at the faster peer's time."""
    left, scale, step = 200, 360, 20
    parts, y = [], 4
    for title, ratios in groups.items():
        y += step
        parts.append(f'<text x="{left}" y="{y + 12}" font-weight="bold">{escape(title)}</text>')
        for name, value in ratios.items():
            y += step
            bar = f'width="{value * scale:.0f}" fill="{"#2a6f97" if value <= 1 else "#c8553d"}"'
            parts += [
                f'<text x="{left - 8}" y="{y + 12}" text-anchor="end">{escape(name)}</text>',
                f'<rect x="{left}" y="{y}" height="16" {bar}/>',
                f'<text x="{left + 6}" y="{y + 12}" fill="white">{value:.2f}</text>',
            ]
    longest = max(1, *(value for ratios in groups.values() for value in ratios.values()))
    width, height = left + scale * longest + 20, y + step + 4
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height}" '
        'font-family="sans-serif" font-size="13">',
        f'<rect width="{width:.0f}" height="{height}" fill="white"/>',
        *parts,
        f'<path d="M{left + scale} {step}V{height}" stroke="black"/>',
        f'<text x="{left + scale}" y="14" text-anchor="end">the faster peer\'s time</text>',
    ]
    return "\n".join([*lines, "</svg>\n"])
