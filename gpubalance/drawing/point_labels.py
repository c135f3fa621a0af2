"""Labels beside their points, clear of one another, of the points, and of a line."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.text import Text
from matplotlib.transforms import Bbox

# In typographic points, so that the labels keep their places at any resolution.
_DISTANCES = (9, 18, 30, 45, 62, 82, 105, 135)
_MARKER_RADIUS, _MARGIN = 6, 1.5
_ANGLES = (0, 45, -45, 90, 180, 135, -135, -90, 22, -22, 68, -68, 158, -158)  # the best first
_CROSSING_COST = 25  # a label moves up to this far to stay off the line

Place = tuple[float, float]


def label_points(axes: Axes, labels: Sequence[tuple[Place, str]], line: Sequence[Place]) -> None:
    """The limits and the layout must be final. A label far from its point gets a leader."""
    pixels = axes.figure.dpi / 72
    centres = [axes.transData.transform(place) for place, _ in labels]
    taken = [Bbox([centre, centre]).padded(_MARKER_RADIUS * pixels) for centre in centres]
    corners = axes.transData.transform(np.reshape(line, (-1, 2)))
    strokes = [Bbox([a, b]) for a, b in pairwise(corners)]
    # The most crowded point has the least choice, so it goes first.
    crowding = [sum(math.dist(a, b) < 40 * pixels for b in centres) for a in centres]
    for index in sorted(range(len(labels)), key=lambda index: -crowding[index]):
        (place, words), centre = labels[index], centres[index]
        size = np.array(Text(text=words, fontsize=9, figure=axes.figure).get_window_extent().size)
        distance, box = min(
            _candidates(centre, size, pixels),
            key=lambda each: each[0] + _cost(each[1], centre, axes.bbox, taken, strokes),
        )
        taken.append(box.padded(_MARGIN * pixels))
        leader = {"arrowstyle": "-", "linewidth": 0.6, "color": "0.3", "shrinkA": 0, "shrinkB": 5}
        leader["relpos"] = tuple(np.clip((centre - box.p0) / size, 0, 1))
        is_far = distance > _DISTANCES[0]
        if is_far:
            strokes.append(Bbox([centre, _nearest(box, centre)]))
        axes.annotate(
            words,
            place,
            tuple((box.p0 - centre) / pixels),
            textcoords="offset points",
            arrowprops=leader if is_far else None,
            bbox={"facecolor": "white", "edgecolor": "none", "alpha": 0.75, "pad": 0.5},
            fontsize=9,
            va="bottom",
            annotation_clip=False,
            in_layout=False,
        )


def _candidates(centre: np.ndarray, size: np.ndarray, pixels: float) -> Iterator[tuple[int, Bbox]]:
    for distance in _DISTANCES:
        for angle in np.radians(_ANGLES):
            direction = np.array([np.cos(angle), np.sin(angle)])
            # The side or corner of the label that faces the point is the one at that distance.
            facing = (1 - np.clip(2 * direction, -1, 1)) / 2
            corner = centre + direction * distance * pixels - facing * size
            yield distance, Bbox([corner, corner + size])


def _cost(
    box: Bbox, centre: np.ndarray, frame: Bbox, taken: Sequence[Bbox], strokes: Sequence[Bbox]
) -> float:
    outside = not (frame.contains(*box.p0) and frame.contains(*box.p1))
    leader = Bbox([centre, _nearest(box, centre)])
    passed = leader.count_overlaps([each for each in taken if not each.contains(*centre)])
    crossings = bool(box.count_overlaps(strokes)) + passed
    return 10_000 * box.count_overlaps(taken) + 1000 * outside + _CROSSING_COST * crossings


def _nearest(box: Bbox, centre: np.ndarray) -> np.ndarray:
    return np.clip(centre, box.p0, box.p1)
