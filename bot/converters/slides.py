"""A presentation's slides, with their tables, the data of their charts, and the speaker's notes."""

import io
from collections.abc import Iterable, Iterator
from typing import Any

from pptx import Presentation
from pptx.shapes.group import GroupShape
from pptx.shapes.picture import Picture


def lines_of(data: bytes) -> Iterator[str]:
    slides = Presentation(io.BytesIO(data)).slides
    if not len(slides):
        yield "[The presentation has no slides.]"
    for number, slide in enumerate(slides, 1):
        hidden = ", hidden" * (slide.element.get("show") in ("0", "false"))
        yield f"[Slide {number} of {len(slides)}{hidden}]"
        yield from _shapes(slide.shapes, slide.shapes.title)
        notes = slide.notes_slide.notes_text_frame if slide.has_notes_slide else None
        if notes and notes.text.strip():
            yield f"Notes: {_text(notes.text)}"


def _shapes(shapes: Iterable[Any], title: object) -> Iterator[str]:
    for shape in shapes:
        if isinstance(shape, GroupShape):
            yield from _shapes(shape.shapes, title)
        elif isinstance(shape, Picture):
            yield "[Image]"
        elif getattr(shape, "has_table", False):
            yield from (_row(cell.text for cell in row.cells) for row in shape.table.rows)
        elif getattr(shape, "has_chart", False):
            yield from _chart(shape.chart)
        elif not shape.has_text_frame:
            yield from ["[An object that is not shown]"] * hasattr(shape, "ole_format")
        elif text := _text(shape.text_frame.text):
            yield f"# {text}" if shape == title else text


def _chart(chart: Any) -> Iterator[str]:
    yield f"[Chart: {chart.chart_title.text_frame.text}]" if chart.has_title else "[Chart]"
    try:
        for plot in chart.plots:
            yield _row(["", *plot.categories])
            yield from (_row([series.name, *series.values]) for series in plot.series)
    except (ValueError, NotImplementedError):  # a kind that the library does not know, such as 3-D bars
        yield "[Its data cannot be read.]"


def _row(cells: Iterable[object]) -> str:
    texts = ("" if it is None else " ".join(str(it).split()).replace("|", "\\|") for it in cells)
    return f"| {' | '.join(texts)} |"


def _text(text: str) -> str:
    return text.replace("\v", "\n").strip()
