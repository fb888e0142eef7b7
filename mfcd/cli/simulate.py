"""`mfcd simulate`"""

import json
import math
from pathlib import Path
from typing import Annotated

from typer import Option

from mfcd.cli.output import number, out
from mfcd.cli.progress import spending

Graph = Annotated[str, Option(metavar="NAME", help="er, sf, or a GeneNetWeaver network file.")]
Nodes = Annotated[int, Option(metavar="D", help="How many variables.")]
Budget = Annotated[float, Option(metavar="B", help="What the experiments may cost in all.")]
Seed = Annotated[int, Option(metavar="N", help="Chooses the true system and all its noise.")]


def simulate(
    graph: Graph = "er",
    nodes: Nodes = 10,
    mechanism: Annotated[str, Option(metavar="NAME", help="linear or mlp.")] = "linear",
    edges_per_variable: Annotated[float, Option(metavar="K", help="How dense the graph is.")] = 2,
    noise_std: Annotated[float, Option(metavar="S", help="The system's own noise.")] = 0.01,
    unequal_noise: Annotated[
        bool, Option("--unequal-noise", help="Let no variance show the causal order.")
    ] = False,
    observations: Annotated[int, Option(metavar="N", help="Observational rows.")] = 1000,
    samples: Annotated[int, Option(metavar="N", help="Rows from each experiment.")] = 1,
    oracles: Annotated[
        str, Option(metavar="SETTING", help="The paper's setting, 1 to 6; or exact, of cost 1.")
    ] = "1",
    budget: Budget = 40,
    batch_budget: Annotated[
        float | None, Option(metavar="B", help="Plan batches of this cost, not single experiments.")
    ] = None,
    method: Annotated[
        str, Option(metavar="NAME", help="collapsed, licence, or your MODULE:FUNCTION.")
    ] = "collapsed",
    strategy: Annotated[
        str,
        Option(
            metavar="NAME",
            help="information-per-cost, round-robin, most-doubted, soft, cbed-real, cbed-random, "
            "ait-real, ait-random, random or none.",
        ),
    ] = "information-per-cost",
    about: Annotated[
        str, Option(metavar="NAME", help="Seek information about the graph, or the whole model.")
    ] = "graph",
    max_targets: Annotated[
        int, Option(metavar="N", help="The most variables that one experiment sets.")
    ] = 1,
    seed: Seed = 0,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Run one study on a simulated system, and score it against the truth."""
    from mfcd.simulate import load_network, random_model, run
    from mfcd.simulate.models import GRAPHS, network_file
    from mfcd.simulate.oracles import instruments

    system = (
        random_model(
            nodes,
            graph,
            mechanism,
            edges_per_variable,
            noise_std,
            seed,
            unequal_noise=unequal_noise,
        )
        if graph in GRAPHS
        else load_network(network_file(graph, Path()))
    )
    # The default posterior chooses its own mechanisms. Licence has to be told.
    told = {"mechanism": mechanism} if method == "licence" else {}
    with spending("Simulating", budget) as on_round:
        metrics = run(
            system,
            budget=budget,
            batch_budget=batch_budget,
            fidelities=instruments(int(oracles) if oracles.isdecimal() else oracles),
            observations=observations,
            samples=samples,
            seed=seed,
            on_round=on_round,
            method=method,
            method_options=told,
            strategy=strategy,
            about=about,
            max_targets=max_targets,
        ).metrics
    if as_json:  # JSON has no NaN, which is the AUPRC of a graph without edges
        print(json.dumps({key: x if math.isfinite(x) else None for key, x in metrics.items()}))
    else:
        for key, value in metrics.items():
            out.print(f"{key:<18} {number(value)}")
