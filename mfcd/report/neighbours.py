"""What the page's script says about the variable that the reader picks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from mfcd.posterior.confounding import confounded_pairs
from mfcd.report.assumptions import Edges
from mfcd.report.labels import percent, strengths
from mfcd.report.warned import Warned
from mfcd.study.uncertainty import SETTLED, open_pairs

if TYPE_CHECKING:
    from mfcd.posterior.base import Posterior

# A pair in doubt has one direction above this. Its other one is listed only if it is too.
LISTED = (1 - SETTLED) / 2


def neighbours(
    posterior: Posterior, plotted: list[str], assumed: Edges = frozenset()
) -> dict[str, Any]:
    """Variables go by their place in `names`, where those that are `plotted` come first."""
    names = list(dict.fromkeys([*plotted, *posterior.variables]))
    index = {name: number for number, name in enumerate(names)}
    p, sizes = posterior.edge_probabilities(), strengths(posterior)
    warned = Warned(posterior)
    pairs = open_pairs(posterior)[["source", "target"]].to_numpy().tolist()
    possible = [edge for a, b in pairs for edge in [(a, b), (b, a)] if p.at[edge] > LISTED]
    edges = [
        {
            "cause": index[edge[0]],
            "effect": index[edge[1]],
            "probability": "assumed" if edge in assumed else percent(p.at[edge]),
            "assumed": edge in assumed,
            "doubt": bool(p.at[edge] < SETTLED),
            "strength": f"{sizes[edge].verb}, {sizes[edge]}" if edge in sizes else "",
            "warned": warned.about(*edge),
        }
        for edge in sorted(dict.fromkeys([*sizes, *possible]), key=lambda edge: -p.at[edge])
    ]
    confounded = confounded_pairs(posterior.confounding()).edges(data="probability")
    return {
        "names": names,
        "plotted": len(plotted),
        "edges": edges,
        "confounded": [(index[a], index[b], percent(each)) for a, b, each in confounded],
        "warned": [index[name] for name in names if name in warned.variables],
    }
