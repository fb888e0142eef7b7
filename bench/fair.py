"""The benchmark of docs/benchmarks.md. Run it again to resume.

python bench/fair.py [--output FOLDER] [--publish] [--seeds N] [--workers N] [--scheduler ADDRESS]

It runs sweeps/fair.toml, and writes fair.md and fair.png to the folder. --publish also puts them in
the manual.
"""

import argparse
import shutil
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from mfcd.cli import app
from mfcd.report.style import INK, MUTED, RULE
from mfcd.tables.writing import write_figure

ROOT = Path(__file__).parents[1]
DEFAULT, START, EMPTY, LICENCE = "default", "no experiments", "empty graph", "Licence method"
STRATEGIES = {
    "information-per-cost": DEFAULT,
    "round-robin": "round-robin",
    "most-doubted": "most-doubted",
    **{name.lower(): name for name in ("CBED-REAL", "CBED-RANDOM", "AIT-REAL", "AIT-RANDOM")},
}
CONTENDERS = [*STRATEGIES.values(), LICENCE, START, EMPTY]
SYSTEMS = {"linear": "linear", "saturating": "curved", "counts": "counts", "": "DREAM"}
METRICS = {"expected_shd": "expected SHD", "sid": "SID", "cpu_seconds": "processor seconds"}
MARK = "<!-- bench/fair.py writes what is between these marks -->\n"


def named(curves):
    """A row per fit, with its `problem` and `contender`."""
    problem = curves["system"].fillna("").map(SYSTEMS) + " " + curves["nodes"].astype(str)
    problem = problem.where(curves["oracles"] == "exact", problem + ", 3 fidelities")
    contender = curves["method"].map({"licence": LICENCE, "empty": EMPTY})
    contender = contender.fillna(curves["strategy"].map(STRATEGIES))
    return curves.assign(problem=pd.Categorical(problem, problem.unique()), contender=contender)


def finals(curves):
    """A row per problem and seed, and a column per metric and contender."""
    start = curves[(curves["contender"] == DEFAULT) & (curves["cost"] == 0)]
    ends = pd.concat([curves, start.assign(contender=START)])
    ends = ends.drop_duplicates(["problem", "seed", "contender"], keep="last")
    return ends.pivot(index=["problem", "seed"], columns="contender", values=list(METRICS))


def mean_and_error(values):
    """Over seeds, with a row per contender and a column per problem."""
    groups = values.groupby("problem", observed=True)
    return (each.T.reindex(CONTENDERS).dropna(how="all") for each in (groups.mean(), groups.sem()))


def figures(mean, error, sign=""):
    digits = 0 if error >= 9.5 else 1 if error >= 0.095 else 2
    return (
        "" if pd.isna(mean) else f"{mean:{sign},.{digits}f} ± {error:,.{digits}f}".replace("-", "−")
    )


def markdown(header, rows):
    lines = [f"| {' | '.join(row)} |" for row in [header, *rows]]
    return "\n".join([lines[0], "|" + "---|" * len(header), *lines[1:]])


def table(title, values, sign=""):
    mean, error = mean_and_error(values)
    rows = [
        [
            name,
            *(figures(*pair, sign) for pair in zip(mean.loc[name], error.loc[name], strict=True)),
        ]
        for name in mean.index
    ]
    return markdown([title, *mean.columns], rows)


def differences(values):
    return values.drop(columns=DEFAULT).sub(values[DEFAULT], axis=0)


def losses(ends):
    """Every rival with a lower mean error than the default's, in bold beyond 2 standard errors."""
    cells = {}
    for metric in ("expected_shd", "sid"):
        mean, error = mean_and_error(differences(ends[metric]))
        for problem in mean:
            behind = mean[problem][mean[problem] < 0].sort_values()
            cells.setdefault(problem, []).append(
                "; ".join(
                    "{0}{1} by {2}{0}".format(
                        "**" * bool(-gap > 2 * error[problem][name]),
                        name,
                        figures(-gap, error[problem][name]),
                    )
                    for name, gap in behind.items()
                )
            )
    rows = [[problem, *(each or "none" for each in own)] for problem, own in cells.items()]
    return markdown(["problem", "better in expected SHD", "better in SID"], rows)


def report(curves):
    ends = finals(curves)
    parts = [
        f"Means ± standard errors over {curves['seed'].nunique()} seeds, once the budget is spent.",
        *(table(title, ends[metric]) for metric, title in METRICS.items()),
        "Differences are paired by seed. Above zero, the default is better.",
        table("expected SHD, less the default's", differences(ends["expected_shd"]), "+"),
        "### Where mfcd loses",
        "Every rival whose mean is below the default's. Bold marks more than two standard errors.",
        losses(ends),
    ]
    return "\n\n".join(parts) + "\n"


def picture(curves):
    figure = Figure(figsize=(14, 7), layout="constrained")
    *axes, legend = figure.subplots(2, 4).flat
    lines = {}
    for ax, (problem, own) in zip(axes, curves.groupby("problem", observed=True), strict=False):
        own = own.assign(fit=own.groupby(["contender", "seed"]).cumcount())
        for name, rows in own.groupby("contender"):
            mean = rows.groupby("fit")[["cost", "expected_shd"]].mean()
            if name == EMPTY:
                lines[name] = ax.axhline(mean["expected_shd"][0], color=MUTED, linestyle=":")
                continue
            error = rows.groupby("fit")["expected_shd"].sem().fillna(0)
            look = dict(color=f"C{CONTENDERS.index(name) - 1}", linewidth=1)
            look = dict(color=INK, linewidth=2, zorder=3) if name == DEFAULT else look
            lines[name] = ax.errorbar(*mean.T.to_numpy(), error, marker="o", markersize=3, **look)
        ax.set(title=problem, xlabel="cost", ylabel="expected SHD", yscale="log")
        ax.yaxis.set_major_formatter("{x:g}")
        ax.yaxis.set_minor_formatter(LogFormatter(minor_thresholds=(2, 0.5)))
        ax.grid(color=RULE, which="both")
        ax.spines[["top", "right"]].set_visible(False)
    shown = [name for name in CONTENDERS if name in lines]
    legend.legend([lines[name] for name in shown], shown, loc="center", frameon=False)
    legend.set_axis_off()
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("fair-results"))
    parser.add_argument("--publish", action="store_true")
    args, flags = parser.parse_known_args()
    words = ["sweep", ROOT / "bench" / "sweeps" / "fair.toml", "--output", args.output, *flags]
    if status := app(list(map(str, words)), standalone_mode=False):
        raise SystemExit(status)
    if pd.read_csv(args.output / "summary.csv")["failed"].any():
        raise SystemExit("some runs failed, so the seeds would not be paired")

    curves = named(pd.read_csv(args.output / "curves.csv"))
    print(text := report(curves))
    (args.output / "fair.md").write_text(text, "utf-8")
    write_figure(picture(curves), args.output / "fair.png")
    if args.publish:
        page = ROOT / "docs" / "benchmarks.md"
        before, _, after = page.read_text("utf-8").split(MARK)
        page.write_text(MARK.join([before, f"\n{text}\n", after]), "utf-8")
        shutil.copy(args.output / "fair.png", ROOT / "docs" / "images")


if __name__ == "__main__":
    main()
