"""A report's days as a PNG. It has a ground of its own, so it reads the same in a dark and a light theme."""

import io
import math
from datetime import date

from PIL import Image, ImageDraw, ImageFont

from bot.core.amounts import tokens
from bot.sessions.usage.report import Report, Share, in_stretches

WIDTH, HEIGHT = 1100, 560  # Discord shows it at about half this size
LEFT, RIGHT, TOP, BOTTOM = 130, 1050, 120, 490
MOST_BARS, MOST_DATES = 62, 7

_GROUND, _GRID, _TEXT, _FAINT = "#23252b", "#43464f", "#f2f3f5", "#b5bac1"
_KNOWN, _UNKNOWN = "#7c8cff", "#f0b232"


def draw(report: Report) -> bytes:
    image = Image.new("RGBA", (WIDTH, HEIGHT))
    pen = ImageDraw.Draw(image)
    pen.font = ImageFont.load_default(24)
    pen.rounded_rectangle((0, 0, WIDTH - 1, HEIGHT - 1), 20, _GROUND)
    bars = in_stretches(report.days, MOST_BARS)
    title = "Spend" if report.total.usd else "Tokens"
    title += " per day" if len(bars) == len(report.days) else " per week"
    pen.text((36, 56), title, _TEXT, ImageFont.load_default(34), "ls")
    if report.total.usd and report.total.unpriced_calls:
        pen.text((RIGHT, 56), note := "plus calls of unknown cost", _FAINT, anchor="rs")
        _dot(pen, RIGHT - pen.textlength(note) - 18, 48)
    _draw_bars(pen, report, bars, _draw_scale(pen, report, max(map(report.size_of, bars)) or 1))
    image.save(png := io.BytesIO(), "PNG")
    return png.getvalue()


def _draw_scale(pen: ImageDraw.ImageDraw, report: Report, highest: float) -> float:
    """Returns the amount at the top."""
    power = math.floor(math.log10(highest / 4))
    power = power if report.total.usd else max(0, power)
    step: float = next(it * 10**power for it in (1, 2, 5, 10) if it * 10**power * 4 >= highest)
    steps, places = math.ceil(highest / step), 0 if step >= 1 else max(2, -power)
    for number in range(steps + 1):
        y, amount = BOTTOM - (BOTTOM - TOP) * number / steps, number * step
        label = f"${amount:,.{places}f}" if report.total.usd else tokens(round(amount))
        pen.line((LEFT, y, RIGHT, y), _GRID, 2)
        pen.text((LEFT - 14, y), label, _FAINT, anchor="rm")
    return step * steps


def _draw_bars(pen: ImageDraw.ImageDraw, report: Report, bars: list[Share], top: float) -> None:
    slot = (RIGHT - LEFT) / len(bars)
    half, dated_every = min(slot * 0.38, 60), math.ceil(len(bars) / MOST_DATES)
    for number, bar in enumerate(bars):
        x, y = LEFT + slot * (number + 0.5), float(BOTTOM)
        if size := report.size_of(bar):
            y -= max(3, (BOTTOM - TOP) * size / top)
            pen.rectangle((x - half, y, x + half, BOTTOM), _KNOWN)
        if bar.unpriced_calls and report.total.usd:
            _dot(pen, x, y - 14)
        if (len(bars) - 1 - number) % dated_every == 0:
            day = date.fromisoformat(bar.name)
            pen.text((x, BOTTOM + 40), f"{day:%b} {day.day}", _FAINT, anchor="ms")


def _dot(pen: ImageDraw.ImageDraw, x: float, y: float) -> None:
    pen.circle((x, y), 6, _UNKNOWN)
