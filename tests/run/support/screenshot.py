"""Drives memview, and draws its screen as SVG. usage: screenshot.py TRACE PICTURE"""

import html
import itertools
import sys
from pathlib import Path

from terminal import DOWN, Memview

WIDTH, HEIGHT, MARGIN = 8, 16, 12
BACKGROUND, FOREGROUND = "16181d", "d8d8d8"
# Blocks and lines are drawn as shapes, so that they meet whatever font the reader has.
ARMS = {"─": "lr", "━": "lr", "╌": "lr", "│": "ud", "┃": "ud", "╎": "ud", "┤": "udl", "┬": "lrd"}
ARMS |= {
    corner: arms for corners, arms in [("└╰┗", "ur"), ("╯┛", "ul"), ("╭┏", "dr"), ("╮┓", "dl")] for corner in corners
}
REACH = {"l": f"h-{WIDTH // 2}", "r": f"h{WIDTH // 2}", "u": f"v-{HEIGHT // 2}", "d": f"v{HEIGHT // 2}"}


def colours(cell):
    fore, back = (FOREGROUND if cell.fg == "default" else cell.fg), (BACKGROUND if cell.bg == "default" else cell.bg)
    return (back, fore) if cell.reverse else (fore, back)


def box(x, y, width, height, colour):
    return f'<rect x="{x}" y="{y}" width="{width}" height="{height}" fill="#{colour}"/>'


def shapes(x, y, character, count, colour):
    if "▁" <= character <= "█":
        height = (ord(character) - ord("▁") + 1) * HEIGHT // 8
        return [box(x, y + HEIGHT - height, WIDTH * count, height, colour)]
    lefts = range(x, x + WIDTH * count, WIDTH)
    if character not in ARMS:
        return [box(left, y, (ord("▐") - ord(character)) * WIDTH // 8, HEIGHT, colour) for left in lefts]
    path = "".join(f"M{left + WIDTH // 2} {y + HEIGHT // 2}{REACH[arm]}" for left in lefts for arm in ARMS[character])
    return [f'<path d="{path}" stroke="#{colour}" stroke-width="{2 if character in "━┃┗┛┏┓" else 1}"/>']


def style(cell):
    is_shape = cell.data in ARMS or "▁" <= cell.data <= "▏"
    return (*colours(cell), cell.bold, cell.underscore, cell.data if is_shape else None)


def draw_row(cells, y):
    x = 0
    for (fore, back, bold, underlined, shape), run in itertools.groupby(cells, style):
        text = "".join(cell.data for cell in run)
        width = WIDTH * len(text)
        if back != BACKGROUND:
            yield box(x, y, width, HEIGHT, back)
        if underlined:
            yield box(x, y + HEIGHT - 1, width, 1, "555555")
        if shape and fore != back:
            yield from shapes(x, y, shape, len(text), fore)
        elif not shape and text.strip():
            places = " ".join(str(x + WIDTH * index) for index, letter in enumerate(text) if letter != " ")
            weight = ' font-weight="bold"' if bold else ""
            yield f'<text x="{places}" y="{y + 12}" fill="#{fore}"{weight}>{html.escape(text.replace(" ", ""))}</text>'
        x += width


def draw(screen):
    width, height = screen.columns * WIDTH + 2 * MARGIN, screen.lines * HEIGHT + 2 * MARGIN
    yield f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" height="{height}">'
    yield f'<rect width="{width}" height="{height}" rx="8" fill="#{BACKGROUND}"/>'
    yield (
        f'<g transform="translate({MARGIN} {MARGIN})" shape-rendering="crispEdges" font-size="13"'
        ' font-family="DejaVu Sans Mono, Menlo, Consolas, monospace">'
    )
    for y in range(screen.lines):
        yield "".join(draw_row([screen.buffer[y][x] for x in range(screen.columns)], y * HEIGHT))
    yield "</g></svg>\n"


if __name__ == "__main__":
    with Memview(sys.argv[1], "--units", "GiB", "--depth", "3", size=(116, 32)) as viewer:
        viewer.settle().press(DOWN * 2)
        Path(sys.argv[2]).write_text("\n".join(draw(viewer.screen)), encoding="utf-8")
