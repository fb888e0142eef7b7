"""The one place where a study calls the planner."""

from collections.abc import Iterable, Sequence

import numpy as np

from mfcd import design
from mfcd.core.dataset import Dataset
from mfcd.journal import Journal, Request
from mfcd.posterior import Posterior
from mfcd.profiling import step
from mfcd.study.controls import why_needed, with_controls
from mfcd.study.suspects import without_wild_rows
from mfcd.study.terms import StudyTerms
from mfcd.study.uncertainty import SETTLED, contradicting_warnings, is_settled, says_little


def space(journal: Journal[StudyTerms], posterior: Posterior) -> design.Space:
    """The experiments on offer."""
    observed = without_wild_rows(journal.sync().unrequested(), journal.terms.layout)
    return journal.terms.laboratory.space(observed, posterior.data)


@step("plan")
def plan(
    journal: Journal[StudyTerms],
    posterior: Posterior,
    strategy: str | design.Strategy,
    budget: float,
    n: int | None,
    backend: str,
) -> tuple[list[Request], design.Plan]:
    """The next experiments, with the ids that they will have if they are reserved."""
    ledger, options = journal.sync(), journal.terms.options
    # The seed follows from the log alone, so reopening the study changes nothing.
    seed = np.random.SeedSequence([options.seed, ledger.next_id, ledger.revision])
    budget = min(budget, journal.left)
    chosen = design.plan(
        posterior,
        space(journal, posterior),
        budget=budget,
        n=n,
        pending=_still_possible(ledger.pending, posterior.data),
        strategy=strategy,
        max_targets=options.max_targets,
        about=options.about,
        seed=int(seed.generate_state(1)[0] >> 1),
        backend=backend,
    )
    if options.untreated:
        chosen = with_controls(chosen, options.untreated, posterior.data, budget, n)
    return [_request(id, pick) for id, pick in enumerate(chosen.picks, ledger.next_id)], chosen


def _request(id: int, pick: design.Pick) -> Request:
    notes = {"information": pick.information, "settles": pick.settles}
    return Request(id, [*pick.variables], [*pick.values], pick.level, pick.cost, notes)


def _still_possible(pending: Sequence[Request], data: Dataset) -> list[design.Experiment]:
    """A correction or an amendment can take away a value, and the model then knows it no more."""
    return [
        design.Experiment(tuple(each.variables), tuple(each.values), each.level)
        for each in pending
        if each.variables
        and all(
            data.domains[at].allows(value) and (value > 0 or not data.log[at])
            for at, value in zip(each.variables, each.values, strict=True)
        )
    ]


def remarks(plan: design.Plan, posterior: Posterior, terms: StudyTerms) -> Iterable[str]:
    doubts = contradicting_warnings(posterior)
    if says_little(posterior):
        doubts = [*doubts, "the data say little, and leave most of the expected edges unplaced"]
    untreated = terms.options.untreated
    if plan.picks and untreated and plan.picks[-1].variables:
        yield "the plan has no room for untreated controls; allow it more experiments or money"
    elif plan.picks and untreated is None and (need := why_needed(plan, posterior.data)):
        yield (
            f"{need}; amend the option `untreated` to true to get some, or to false to hear no "
            "more of it"
        )
    if plan.exhausted and doubts:
        yield (
            "the model expects little from further experiments, but these would check it, and "
            f"there is reason to: {doubts[0]}"
        )
    elif plan.exhausted:
        yield (
            "further experiments are no longer worth their cost: "
            "these would only check what the model already believes"
        )
    elif plan.picks and terms.options.about == "graph" and is_settled(posterior):
        yield (
            f"every pair is settled with a probability of {SETTLED} or more: "
            "further experiments are unlikely to be worth their cost"
        )
    elif plan.checks:
        last = "experiment is" if plan.checks == 1 else f"{plan.checks} experiments are"
        yield f"the last {last} not worth the cost, except to check the model"
    if plan.saturated:
        yield (
            "the estimate of information is saturated: the batch can tell all the sampled "
            "models apart, so the figures are lower bounds and their ranking is rough"
        )
