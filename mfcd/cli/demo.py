"""`mfcd demo`"""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from mfcd.cli.output import count, hint, out
from mfcd.cli.progress import spending
from mfcd.cli.simulate import Budget, Nodes, Seed

BATCH_BUDGET = 10
RULES = ("round-robin", "most-doubted")


def demo(
    output: Annotated[
        Path, Option(metavar="FOLDER", help="Where the picture and the report go.")
    ] = Path("mfcd-demo"),
    nodes: Nodes = 20,
    budget: Budget = 40,
    seed: Seed = 0,
) -> None:
    """Run a whole study on a simulated system, and write a picture and a report of it."""
    from mfcd.report import write_report
    from mfcd.simulate import random_model, run
    from mfcd.simulate.demo import picture
    from mfcd.tables.writing import make_folder, write_figure

    system = random_model(nodes, seed=seed)
    make_folder(output)
    edges = count(system.adjacency.sum(), "edge")
    out.print(
        f"A hidden linear system has {nodes} variables and {edges}. We get 1,000 observations of "
        f"it,\nand can spend {BATCH_BUDGET} a round on experiments, whose fidelities cost 2, 8 "
        "and 32.\n"
    )
    study = partial(run, system, budget=budget, batch_budget=BATCH_BUDGET, seed=seed)
    with spending(f"{'Planned':<12}", budget) as on_round:
        planned = study(on_round=on_round)
    by_rule = {}
    for rule in RULES:
        with spending(f"{rule.capitalize():<12}", budget) as on_round:
            by_rule[rule] = study(on_round=on_round, strategy=rule)
    better = min(RULES, key=lambda rule: by_rule[rule].metrics["expected_shd"])
    write_figure(picture(system, planned, by_rule[better], better), output / "demo.png")
    write_report(
        planned.study, output / "report.html", errors=planned.history, truth=system.adjacency
    )

    out.print("\nExpected number of wrong edges (SHD)", style="bold")
    out.print(f"{planned.history['expected_shd'][0]:7.1f}  from the observations alone")
    for kind, result in (by_rule | {"planned": planned}).items():
        shd, made, spent = (result.metrics[key] for key in ("expected_shd", "experiments", "spent"))
        out.print(f"{shd:7.1f}  after {count(int(made), f'{kind} experiment')}, at cost {spent:g}")
    out.print(f"\nPicture: {output / 'demo.png'}\nReport:  {output / 'report.html'}")
    hint("Start a study of your own with", "init", "STUDY", "--data", "DATA.csv")
