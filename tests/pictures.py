"""What a reader would find wrong in a chart."""

import itertools

from matplotlib.text import Text


def overlaps(chart):
    """Pairs of texts that overlap, and texts that leave the picture."""
    figure = chart.figure
    figure.draw_without_rendering()
    texts = [text for legend in figure.legends for text in legend.get_texts()]
    for axes in figure.axes:
        texts += [*axes.texts, axes.xaxis.label, axes.yaxis.label]
        for axis in (axes.xaxis, axes.yaxis):
            low, high = sorted(axis.get_view_interval())
            texts += [tick.label1 for tick in axis.get_major_ticks() if low <= tick.get_loc() <= high]
    shown = [text for text in texts if text.get_visible() and text.get_text()]
    boxes = [(text.get_text(), Text.get_window_extent(text)) for text in shown]
    outside = [text for text, box in boxes if not all(figure.bbox.padded(1).contains(*c) for c in box.corners())]
    return outside + [(a, b) for (a, one), (b, other) in itertools.combinations(boxes, 2) if one.overlaps(other)]
