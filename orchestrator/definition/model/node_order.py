"""The order of nodes along forward edges, found without recursion."""

from collections.abc import Iterable, Iterator, Mapping

from orchestrator.definition.model.workflow import Edge

_MOST_SHOWN = 8


class Order:
    """Sorts the nodes. An edge that closes a cycle is listed in `cycles`, and ignored for the order."""

    def __init__(self, outputs: Mapping[str, list[Edge]]) -> None:
        self.cycles: list[tuple[Edge, list[str]]] = []
        """Each such edge, and the first nodes of its cycle."""
        self._onward: dict[str, list[str]] = {}
        finished: list[str] = []
        entered = {edge.target for edges in outputs.values() for edge in edges}
        # From the roots first, so that the edge blamed for a cycle is the one that leads back.
        roots = [node_id for node_id in reversed(list(outputs)) if node_id not in entered]
        for start in [*roots, *outputs]:
            if start not in self._onward:
                finished += self._search(start, outputs)
        self.nodes = finished[::-1]
        """Every node comes after its ancestors."""

    def above(self, marks: Mapping[str, int]) -> dict[str, int]:
        """For each node, the bits of its ancestors' marks. Sets as bits keep this fast on the largest graph."""
        found = dict.fromkeys(self.nodes, 0)
        for node_id in self.nodes:
            if passed := found[node_id] | marks.get(node_id, 0):
                for target in self._onward[node_id]:
                    found[target] |= passed
        return found

    def behind(self, marks: Mapping[str, int]) -> dict[str, int]:
        """For each node, the bits of the marks of the nodes behind it."""
        found: dict[str, int] = {}
        for node_id in reversed(self.nodes):
            found[node_id] = union(found[target] | marks.get(target, 0) for target in self._onward[node_id])
        return found

    def _search(self, start: str, outputs: Mapping[str, list[Edge]]) -> Iterator[str]:
        """Depth first. Yields each node after all that lie behind it."""
        path, depth, untried = [start], {start: 0}, [reversed(outputs[start])]
        self._onward[start] = []
        while path:
            edge = next(untried[-1], None)
            if edge is None:
                untried.pop()
                del depth[path[-1]]
                yield path.pop()
            elif edge.target in depth:
                first = depth[edge.target]
                more = ["…"] if len(path) - first > _MOST_SHOWN else []
                self.cycles.append((edge, path[first : first + _MOST_SHOWN] + more))
            else:
                self._onward[edge.source].append(edge.target)
                if edge.target not in self._onward:
                    self._onward[edge.target], depth[edge.target] = [], len(path)
                    path.append(edge.target)
                    untried.append(reversed(outputs[edge.target]))


def bits(names: Iterable[str]) -> dict[str, int]:
    """Gives each name its own bit, so that an int can hold a set of them."""
    return {name: 1 << index for index, name in enumerate(dict.fromkeys(names))}


def union(masks: Iterable[int]) -> int:
    found = 0
    for mask in masks:
        found |= mask
    return found
