"""Draws named boxes and the arrows between them on matplotlib axes."""

import textwrap
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, FancyBboxPatch, PathPatch, Polygon
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from scipy.spatial import KDTree

from mfcd.core.graphs import without_cycle
from mfcd.report.labels import Strength
from mfcd.report.layout import COLUMN_GAP, LANE_GAP, Edge, lay_out
from mfcd.report.style import BLUE, INK, MUTED, PALE_BLUE, PURPLE, VERBATIM, line_width

NAME_SIZE = 11.0  # points, like every length here
LINE_HEIGHT = 13.0
LABEL_SIZE = 8.5
HEAD = np.array([[0, 0], [-6.5, 2.6], [-6.5, -2.6]])
BAR = np.array([[0, -4.2], [-2, -4.2], [-2, 4.2], [0, 4.2]]) - (1, 0)  # ends an edge that lowers
DIAMOND = np.array([[0, 0], [-4.5, 3.6], [-9, 0], [-4.5, -3.6]])  # ends one with no sign
ENDS = {"raises": (HEAD, ">"), "lowers": (BAR, "|"), "changes": (DIAMOND, "D")}  # and markers
BADGE_RADIUS = 5.5
MARGIN = 8.0


@dataclass(frozen=True)
class Stroke:
    """A kind of arrow, with its entry in the legend."""

    meaning: str
    colour: str
    dashes: str = "solid"


@dataclass(frozen=True)
class Arrow:
    cause: int
    effect: int
    stroke: Stroke
    label: str = ""  # one line, or two
    strength: Strength | None = None


HIDDEN = Stroke("hidden cause", PURPLE, "dotted")


class Drawing:
    """A graph that has been laid out. An arrow that closes a cycle runs from right to left.

    Each of the `hidden` pairs gets a common cause, numbered after the names. `badges` marks the
    variables of larger confounded groups with their group's number. An `upright` drawing runs from
    top to bottom: it is laid out like any other, and x and y change places when it is drawn.
    """

    def __init__(
        self,
        names: Sequence[str],
        arrows: Sequence[Arrow],
        hidden: Sequence[Edge] = (),
        badges: Mapping[int, int] | None = None,
        upright: bool = False,
    ) -> None:
        self._xy = slice(None, None, -1 if upright else 1)
        self.measured, self.badges = len(names), badges or {}
        causes = enumerate(hidden, len(names))
        arrows = [*arrows, *(Arrow(cause, end, HIDDEN) for cause, ends in causes for end in ends)]
        names = [*names, *"?" * len(hidden)]
        self.names = [textwrap.fill(name, 16, max_lines=4, placeholder="…") for name in names]
        self.arrows = arrows
        self.strokes = list(dict.fromkeys(arrow.stroke for arrow in arrows))
        used = {arrow.strength.verb for arrow in arrows if arrow.strength}
        self.verbs = [verb for verb in ENDS if verb in used]
        graph = nx.empty_graph(len(names), create_using=nx.DiGraph)
        for arrow in arrows:
            graph.add_edge(*without_cycle(graph, arrow.cause, arrow.effect))
        self.boxes = np.array([_box(name) for name in self.names])[:, self._xy]
        arrivals = np.array([degree for _, degree in graph.in_degree])
        self.boxes[:, 1] = np.maximum(
            self.boxes[:, 1], LANE_GAP * arrivals + 4
        )  # room for the heads
        tall_labels = any("\n" in arrow.label for arrow in arrows)
        self._label_height = (2.4 if tall_labels else 1.4) * LABEL_SIZE
        self.layout = lay_out(graph, self.boxes, (1.4 if tall_labels else 1) * COLUMN_GAP)
        self.size = self.layout.size[self._xy] + 2 * MARGIN

    def draw(self, ax: Axes) -> None:
        """Fill `ax`. The ids of the artists tell the report's script what belongs together."""
        ax.set(xlim=(-MARGIN, self.size[0] - MARGIN), ylim=(self.size[1] - MARGIN, -MARGIN))
        ax.set_aspect("equal")
        ax.set_axis_off()
        curves = [self._curve((arrow.cause, arrow.effect)) for arrow in self.arrows]
        for arrow, curve, spot in zip(self.arrows, curves, self._label_spots(curves), strict=True):
            _draw_arrow(ax, arrow, curve, spot, self._xy)
        for node, place in self.layout.centres.items():
            centre, box = place[self._xy], self.boxes[node, self._xy]
            outline = FancyBboxPatch(
                centre - box / 2, box[0], box[1], "round,pad=0,rounding_size=4"
            )
            outline.set(facecolor=PALE_BLUE, edgecolor=BLUE, linewidth=0.8, zorder=3)
            if node >= self.measured:
                outline.set(facecolor="white", edgecolor=PURPLE, linestyle="dotted")
            if node in self.badges:
                _draw_badge(ax, node, self.badges[node], centre + box * (0.5, -0.5) - (3, 1))
            outline.set_gid(f"box-{node}")
            ax.add_artist(outline)
            # Line by line, because an SVG centres only single lines in the viewer's own font.
            lines = self.names[node].split("\n")
            for number, line in enumerate(lines):
                at = centre + (0, LINE_HEIGHT * (number - (len(lines) - 1) / 2) + 0.6)
                ax.add_artist(_MapText(at, line, NAME_SIZE, INK, f"name{number}-{node}"))

    def add_legend(self, ax: Axes) -> None:
        lines = [Line2D([], [], color=s.colour, ls=s.dashes, label=s.meaning) for s in self.strokes]
        if self.badges:
            meaning = "linked by hidden causes"
            lines.append(Line2D([], [], color=PURPLE, ls="", marker="o", label=meaning))
        for verb in self.verbs:
            lines.append(Line2D([0, 1], [0, 0], color=MUTED, marker=ENDS[verb][1], label=verb))
        if self.verbs:
            lines.append(Line2D([], [], color=MUTED, lw=line_width(1), label="strong"))
        if lines:
            ax.legend(
                handles=lines,
                loc="upper center",
                bbox_to_anchor=(0.5, 0),
                ncols=min(len(lines), max(int(ax.bbox.width / ax.figure.dpi / 1.4), 2)),
                frameon=False,
                fontsize=9,
                labelcolor=MUTED,
            )

    def _curve(self, edge: Edge) -> np.ndarray:
        """The control points (3k + 1, 2) of cubic pieces, level at each corner of the route."""
        routes = self.layout.routes
        route = routes[edge].copy() if edge in routes else routes[edge[::-1]][::-1].copy()
        # The last stretch is level for at least the length of the head.
        heading = np.sign(route[-1, 0] - route[0, 0])
        route[-2, 0] = heading * min(heading * route[-2, 0], heading * route[-1, 0] + HEAD[1, 0])
        start, end = route[:-1], route[1:]
        reach = (end - start) * (0.5, 0)
        return np.vstack([route[0], np.stack([start + reach, end - reach, end], 1).reshape(-1, 2)])

    def _label_spots(self, curves: list[np.ndarray]) -> list[np.ndarray | None]:
        """For each label, the point of its curve that is clearest of everything else."""
        t = np.linspace(0, 1, 15)[:, None, None]
        aspect = np.array([2, 1])[self._xy]  # a label is about twice as wide as it is high
        traces = [
            (
                (1 - t) ** 3 * curve[:-1:3]
                + 3 * t * (1 - t) ** 2 * curve[1::3]
                + 3 * t**2 * (1 - t) * curve[2::3]
                + t**3 * curve[3::3]
            )
            / aspect
            for curve in curves
        ]
        if not traces:
            return []
        points = KDTree(np.concatenate([trace.reshape(-1, 2) for trace in traces]))
        owner = np.repeat(np.arange(len(traces)), [trace.size // 2 for trace in traces])
        taken = np.full((1, 2), np.inf)
        spots: list[np.ndarray | None] = []
        for index, (arrow, trace) in enumerate(zip(self.arrows, traces, strict=True)):
            if not arrow.label:
                spots.append(None)
                continue
            choices = trace[[7, 6, 8, 5, 9, 4, 10], 1:-1].reshape(-1, 2)  # clear of both boxes
            distance, nearest = points.query(choices, k=min(24, points.n))
            from_edges = np.where(owner[nearest] == index, np.inf, distance).min(axis=1)
            from_labels = np.abs(choices[:, None] - taken).max(axis=2).min(axis=1)
            room = self._label_height
            clear = np.minimum(from_edges, 2 / 3 * room) + 3 * np.minimum(from_labels, room)
            best = choices[np.argmax(clear)]
            taken = np.vstack([taken, best])
            spots.append(best * aspect)
        return spots


def _draw_arrow(
    ax: Axes, arrow: Arrow, curve: np.ndarray, spot: np.ndarray | None, xy: slice
) -> None:
    stroke, tag = arrow.stroke, f"{arrow.cause}-{arrow.effect}"
    width = 1.1 if arrow.strength is None else line_width(arrow.strength.value)
    shape = ENDS[arrow.strength.verb][0] if arrow.strength else HEAD
    head = curve[-1] + shape * (np.sign(curve[-1, 0] - curve[0, 0]), 0.7 + 0.2 * width)
    curve = curve.copy()
    curve[-3:, 0] = head[1, 0]  # stop the line where the head starts, to keep its tip sharp
    curve, head = curve[:, xy], head[:, xy]
    line = PathPatch(Path(curve, [Path.MOVETO] + [Path.CURVE4] * (len(curve) - 1)), fill=False)
    line.set(edgecolor=stroke.colour, linestyle=stroke.dashes, linewidth=width, gid=f"line-{tag}")
    ax.add_artist(line)
    end = Polygon(head, facecolor=stroke.colour, linewidth=0, gid=f"head-{tag}")
    if shape is DIAMOND:  # hollow, or it would pass for a head
        end.set(facecolor="white", edgecolor=stroke.colour, linewidth=1.2)
    ax.add_artist(end)
    if spot is None:
        return
    lines = arrow.label.split("\n")
    for number, text in enumerate(lines):
        at = spot[xy] + (0, 1.1 * LABEL_SIZE * (number - (len(lines) - 1) / 2))
        label = _MapText(at, text, LABEL_SIZE, stroke.colour, f"label{number or ''}-{tag}")
        label.set_bbox({"boxstyle": "round,pad=0.12", "facecolor": "white", "linewidth": 0})
        ax.add_artist(label)


def _draw_badge(ax: Axes, node: int, number: int, at: np.ndarray) -> None:
    ax.add_artist(Circle(tuple(at), BADGE_RADIUS, color=PURPLE, zorder=4, gid=f"badge-{node}"))
    ax.add_artist(_MapText(at + (0, 0.5), str(number), LABEL_SIZE, "white", f"badgetext-{node}"))


class _MapText(Text):
    """Text whose size is in data units, so that it fits its box on axes of any size."""

    def __init__(self, at: np.ndarray, text: str, size: float, colour: str, gid: str) -> None:
        super().__init__(at[0], at[1], text, color=colour, ha="center", va="center", **VERBATIM)
        self.set(gid=gid, zorder=4, in_layout=False, clip_on=True)
        self._map_size = size

    def draw(self, renderer: RendererBase) -> None:
        (left, _), (right, _) = self.get_transform().transform([(0, 0), (self._map_size, 0)])
        self.set_fontsize(abs(right - left) / renderer.points_to_pixels(1.0))
        super().draw(renderer)


def _box(name: str) -> tuple[float, float]:
    font = FontProperties(size=NAME_SIZE)
    # The font at hand may lack East Asian characters, which are about one W wide in any font.
    wide = "".join("W" if unicodedata.east_asian_width(c) in "WF" else c for c in name)
    lines = wide.split("\n")
    width = max(text_to_path.get_text_width_height_descent(line, font, False)[0] for line in lines)
    return max(width + 12, 26), LINE_HEIGHT * len(lines) + 8
