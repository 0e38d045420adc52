"""Cuts a graph of is-a edges, such as WordNet's, into groups of classes."""

from collections import Counter
from collections.abc import Mapping, Sequence

#: A node is a group once this many seen classes lie beneath it.
_ENOUGH = 3


def cut_into_groups(
    parents: Mapping[str, Sequence[str]], seen: Sequence[str], unseen: Sequence[str]
) -> dict[str, list[str]]:
    """Each class's group is its ancestor with the fewest seen classes beneath it, yet enough.

    A seen class also belongs to the group of any unseen class that it lies beneath, since those
    relatives may all have found smaller groups. Classes that the graph lacks are left out.
    """
    above = {name: _ancestors(name, parents) for name in [*seen, *unseen] if name in parents}
    beneath = Counter(node for name in seen for node in above.get(name, ()))

    def fitness(node: str) -> tuple[int, int]:
        return max(_ENOUGH - beneath[node], 0), beneath[node]

    own = {name: min(nodes, key=fitness) for name, nodes in above.items() if nodes}
    needed = {own[name] for name in unseen if name in own}
    return {
        name: sorted({group} if name in unseen else {group, *needed.intersection(above[name])})
        for name, group in own.items()
    }


def _ancestors(name: str, parents: Mapping[str, Sequence[str]]) -> list[str]:
    """Nearest first. A cycle does no harm."""
    found, known = [name], {name}
    for node in found:
        fresh = sorted(set(parents.get(node, ())) - known)
        found += fresh
        known.update(fresh)
    return found[1:]
