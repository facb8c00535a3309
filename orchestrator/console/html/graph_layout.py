"""Lays a graph out from top to bottom, for `graph.html` to draw. The time grows with nodes plus edges."""

import textwrap
import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from statistics import fmean

from orchestrator.definition.model.graph import Graph
from orchestrator.definition.model.node_order import Order
from orchestrator.definition.model.workflow import Edge

# A node is this high with one line of label, and grows with each further one.
NODE_WIDTH, NODE_HEIGHT, _LINE_HEIGHT = 200, 44, 15
_LINE_CHARACTERS, _MOST_LINES = 26, 6
_GAP, _LAYER_GAP, _ROW_GAP, _MARGIN, _LANE, _LOOP_GAP = 28, 44, 12, 20, 14, 32
# A wider layer is folded into rows, whose edges run in the gaps between its columns.
_WIDEST_LAYER, _FOLDED_WIDTH = 8, 4
# An edge that skips layers gets a place of its own in each, until this many are taken.
_MOST_WAYPOINTS = 4_000
# Past these a browser takes seconds over the picture.
_MOST_NODES, _MOST_EDGES = 5_000, 15_000


@dataclass
class Box:
    """A node, or else a waypoint of an edge. `x` is its centre and `y` its top."""

    node_id: str | None
    # The length of the longest path from here to an end.
    ahead: int
    lines: list[str] = field(default_factory=list)
    height: int = NODE_HEIGHT
    above: list["Box"] = field(default_factory=list)
    x: float = 0
    y: float = 0
    # Where its layer begins and ends.
    top: float = 0
    bottom: float = 0
    folded: bool = False

    @property
    def width(self) -> int:
        return NODE_WIDTH if self.node_id else 0


@dataclass(frozen=True)
class Line:
    edge: Edge
    path: str
    label_x: float
    label_y: float


@dataclass(frozen=True)
class Drawing:
    left: float
    width: float
    height: float
    boxes: list[Box]
    lines: list[Line]


@lru_cache(32)
def of(graph: Graph) -> Drawing | None:
    """None if the graph is too large to draw."""
    if len(graph.nodes) > _MOST_NODES or len(graph.workflow.edges) > _MOST_EDGES:
        return None
    boxes = _boxes(graph)
    layers, routes = _layers(graph, boxes)
    top: float = _MARGIN + (_LANE if graph.loops else 0)
    for layer in layers:
        top = _place(layer, top) + _LAYER_GAP
    left = min(box.x - box.width / 2 for layer in layers for box in layer) - _MARGIN
    right = max(box.x + box.width / 2 for layer in layers for box in layer)
    lines = [_forward(edge, route) for edge, route in routes]
    labels_under: Counter[str] = Counter()
    for lane, edge in enumerate(graph.loops.values()):
        right += _LANE if lane else _LOOP_GAP
        lines.append(_loop(edge, boxes[edge.source], boxes[edge.target], right, lane, labels_under[edge.source]))
        labels_under[edge.source] += 1
    height = top - _LAYER_GAP + _MARGIN + (2 * _LANE if graph.loops else 0)
    return Drawing(left, right + _MARGIN - left, height, list(boxes.values()), lines)


def _boxes(graph: Graph) -> dict[str, Box]:
    ahead: dict[str, int] = {}
    for node_id in reversed(Order(graph.outputs).nodes):
        ahead[node_id] = max((ahead[edge.target] + 1 for edge in graph.outputs[node_id]), default=0)
    return {node_id: Box(node_id, ahead[node_id], _wrapped(graph.label(node_id))) for node_id in graph.nodes}


def _wrapped(label: str) -> list[str]:
    """The server cannot measure text, so it goes by the share of characters that are wider than most."""
    label = label[: 2 * _LINE_CHARACTERS * _MOST_LINES]
    extra = sum(1 if unicodedata.east_asian_width(each) in "WF" else 0.4 * each.isupper() for each in label)
    fitting = int(_LINE_CHARACTERS / (1 + extra / max(len(label), 1)))
    return textwrap.wrap(label, fitting, max_lines=_MOST_LINES, placeholder="…") or [""]


def _layers(graph: Graph, boxes: dict[str, Box]) -> tuple[list[list[Box]], list[tuple[Edge, list[Box]]]]:
    """Each node lies one layer below its lowest input. Also gives the boxes through which each edge runs."""
    depth: dict[str, int] = {}
    for node_id in Order(graph.outputs).nodes:
        depth[node_id] = max((depth[edge.source] + 1 for edge in graph.inputs[node_id]), default=0)
    layers: list[list[Box]] = [[] for _ in range(max(depth.values()) + 1)]
    for node_id, box in boxes.items():
        layers[depth[node_id]].append(box)
    routes, spare = [], _MOST_WAYPOINTS
    for edge in (edge for edges in graph.outputs.values() for edge in edges):
        route, skipped = [boxes[edge.source]], range(depth[edge.source] + 1, depth[edge.target])
        if len(skipped) <= spare:
            spare -= len(skipped)
            for index in skipped:
                route.append(Box(None, -1))
                layers[index].append(route[-1])
        route.append(boxes[edge.target])
        for upper, lower in pairwise(route):
            lower.above.append(upper)
        routes.append((edge, route))
    return layers, routes


def _place(layer: list[Box], top: float) -> float:
    """Puts each box near those above it, and the longest path down the middle. Returns where the layer ends."""
    height = NODE_HEIGHT + _LINE_HEIGHT * (max(len(box.lines) for box in layer) - 1)
    for box in layer:
        box.x, box.y, box.height = fmean([each.x for each in box.above] or [0]), top, height
    layer.sort(key=lambda box: (box.x, -box.ahead))
    nodes = [box for box in layer if box.node_id]
    row = layer
    if len(nodes) > _WIDEST_LAYER:
        row = [*nodes[:_FOLDED_WIDTH], *(box for box in layer if not box.node_id)]
        for box in row:
            box.x = 0
    for left, right in pairwise(row):
        right.x = max(right.x, left.x + (left.width + right.width) / 2 + _GAP)
    farthest = max(box.ahead for box in row)
    drift = fmean(box.x for box in row if box.node_id and (box.ahead == farthest or row is not layer))
    for box in row:
        box.x = round(box.x - drift)
    for index, box in enumerate(nodes if row is not layer else ()):
        rank, column = divmod(index, _FOLDED_WIDTH)
        box.x, box.y, box.folded = nodes[column].x, top + rank * (height + _ROW_GAP), True
    bottom = nodes[-1].y + height
    for box in layer:
        box.top, box.bottom = top, bottom
    return bottom


def _forward(edge: Edge, route: list[Box]) -> Line:
    source, target = route[0], route[-1]
    x, y = source.x, source.bottom
    path = f"M{x:.0f} {y:.0f}"
    if source.folded:
        x += NODE_WIDTH / 2 + 6
        path = f"M{x - 6:.0f} {source.y + source.height / 2:.0f}h6V{y:.0f}"
    label = ((x + route[1].x) / 2, (y + route[1].top) / 2)
    for box in route[1:]:
        next_x, middle = box.x - (NODE_WIDTH / 2 + 14 if box.folded else 0), (y + box.top) / 2
        # The last stretch is straight, so that the arrowhead is too.
        path += f"C{x:.0f} {middle:.0f} {next_x:.0f} {middle - 6:.0f} {next_x:.0f} {box.top - 6:.0f}"
        x, y = next_x, box.bottom
        path += "" if box is target else f"V{y:.0f}"
    path += f"V{target.y + target.height / 2:.0f}h14" if target.folded else "v6"
    return Line(edge, path, *label)


def _loop(edge: Edge, source: Box, target: Box, lane_x: float, lane: int, label_row: int) -> Line:
    """Out below its source, up the right-hand side, and in above its target."""
    aside, step = NODE_WIDTH / 2 - 16, 4 * (lane % 2)
    out_x, out_y = source.x + aside, source.y + source.height
    path = f"M{out_x:.0f} {out_y:.0f}v{10 - step}H{lane_x:.0f}V{target.y - 14 - step:.0f}H{target.x + aside:.0f}"
    return Line(edge, f"{path}V{target.y:.0f}", out_x, out_y + 19 + 12 * label_row)
