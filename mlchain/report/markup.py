"""The few pieces of HTML that a report is made of. Each escapes the text that it is given."""

import base64
import io
import math
import warnings
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c1c1c; background: white;
  max-width: 1060px; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.7em; margin-bottom: .2em }
h2 { font-size: 1.25em; margin-top: 1.8em; border-bottom: 1px solid #ccc }
p { max-width: 52em; overflow-wrap: anywhere }
.answer { font-size: 1.1em; background: #eef4fa; border-left: 4px solid #2166ac; padding: .6em 1em }
.note { color: #555; font-size: .9em }
.table { max-height: 34em; overflow: auto; width: fit-content; max-width: 100%; margin: 1em 0 }
table { border-collapse: collapse; font-size: .9em; font-variant-numeric: tabular-nums }
th, td { padding: .25em .7em; text-align: left; vertical-align: top; border-bottom: 1px solid #eee }
td { max-width: 28em; overflow-wrap: break-word }
th { position: sticky; top: 0; background: #f3f3f3 }
.number { text-align: right; white-space: nowrap }
.best { font-weight: bold; background: #eef4fa }
img { max-width: 100%; display: block }
"""
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


class Best(float):
    """A table cell to highlight."""


def document(title: str, body: Iterable[str]) -> str:
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style></head>\n"
        f"<body><h1>{escape(title)}</h1>\n" + "\n".join(body) + "\n</body></html>\n"
    )


def heading(text: str) -> str:
    return f"<h2>{escape(text)}</h2>"


def paragraph(text: str, kind: str = "text") -> str:
    return f'<p class="{kind}">{escape(text)}</p>'


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    rows = list(rows)
    kinds = ["text" if isinstance(cell, str) else "number" for cell in (rows or [header])[0]]
    head = "".join(f'<th class="{k}">{escape(h)}</th>' for k, h in zip(kinds, header, strict=True))
    body = "\n".join(f"<tr>{''.join(map(_cell, row))}</tr>" for row in rows)
    return f'<div class="table"><table><tr>{head}</tr>\n{body}</table></div>'


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return f"<td>{escape(value)}</td>"
    kind = "number best" if isinstance(value, Best) else "number"
    return f'<td class="{kind}">{number(value)}</td>'


def number(value: float) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    if math.isnan(value):
        return "-"
    if 0 < abs(value) < 1e-3 or abs(value) >= 1e9:
        return f"{value:.2e}"
    return f"{value:,.4f}" if abs(value) < 1000 else f"{value:,.1f}"


def image(figure: Any, description: str) -> str:
    svg = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")  # the browser has the fonts
        figure.savefig(svg, format="svg", metadata={"Date": None})
    data = base64.b64encode(svg.getvalue()).decode()
    return f'<img alt="{escape(description)}" src="data:image/svg+xml;base64,{data}">'
