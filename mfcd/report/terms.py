"""A few words on each term that a reader of the report may not know."""

import re
from collections.abc import Iterable

TERMS = {
    "fidelity": "an instrument or stand-in to measure with. A cheap one may be noisy or biased",
    "nat": "the unit of information. Settling one 50:50 question gives 0.69 nats",
    "strength": "the standard deviations that the effect moves when the cause rises by one "
    "standard deviation, or is switched on, with all else held still",
    "chain": "one of several independent searches through the possible graphs",
    "residual": "the part of a reading that its causes do not explain",
    "acyclic": "without feedback loops",
    "mechanism": "the way in which a variable depends on its causes",
    "batch": "a group of rows that were measured together",
}

# The keys of `diagnostics.figures`: their heading, and what they mean.
FIGURES = {
    "draws": ("Sampled graphs", "a probability is the share of them that have the edge"),
    "chains": ("Chains", "independent searches through the possible graphs"),
    "chain_agreement": (
        "Chain agreement",
        "1 if all searches find the same edges equally often, and 0 if they share none",
    ),
    "largest_disagreement": (
        "Largest disagreement",
        "between two searches, on one edge's probability. Above 0.5 there is a warning",
    ),
    "outliers": ("Outliers", "rows with a reading far from what the rest foretells"),
    "temperature": ("Repetition", "rows per distinct row. Exact copies count once"),
    "nonlinear": ("Nonlinear", "1 if effects are modelled as nonlinear, and 0 if as linear"),
    "hidden_causes": ("Hidden causes", "unmeasured variables in the model, on average"),
    "continued": (
        "Continued",
        "the fit went on from the one before, whose model foretold the new results",
    ),
    "entropy_lost": (
        "Entropy lost",
        "nats that the shorter searches of a continued fit miss. The uncertainty includes them",
    ),
    "effective_restarts": (
        "Effective restarts",
        "independent searches that count. Near 1, the probabilities are too sure",
    ),
    "repair_rate": ("Repair rate", "the share of sampled graphs in which a loop had to be cut"),
}

# The same for the columns of the table of fidelities.
WORTH = {
    "cost": ("Cost", ""),
    "experiments": ("Experiments", ""),
    "spent": ("Spent", ""),
    "rows": ("Samples", ""),
    "noise_std": ("Reading noise", "a standard deviation, averaged over the variables"),
    "offset": (
        "Offset",
        "how far its baselines are from the next fidelity's, in standard deviations",
    ),
    "departure": ("Departure", "the same for the sizes of its effects"),
    "departed_edges": ("Departed edges", "the share of edges that act unlike the real ones"),
}


def used_in(texts: Iterable[str]) -> dict[str, str]:
    text = " ".join(texts)
    return {term: TERMS[term] for term in TERMS if re.search(rf"\b{term}(e?s)?\b", text)}
