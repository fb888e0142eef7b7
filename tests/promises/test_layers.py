"""The packages above the journal are its thin clients, and keep out of each other's insides."""

import ast
from pathlib import Path

import networkx as nx

import mfcd

ROOT = Path(mfcd.__file__).parent
TREES = {
    ".".join(("mfcd", *path.relative_to(ROOT).with_suffix("").parts)): ast.parse(path.read_bytes())
    for package in ("journal", "study", "cbo", "cli", "report", "simulate", "validation")
    for path in (ROOT / package).rglob("*.py")
}


def imported(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            for alias in node.names:
                module = f"{node.module}.{alias.name}"
                yield module if module in TREES else node.module


def test_no_module_uses_a_private_name_of_another():
    foreign = []
    for name, tree in TREES.items():
        nodes = list(ast.walk(tree))
        attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
        on_self = [each for each in attributes if getattr(each.value, "id", "") == "self"]
        own = {each.attr for each in on_self} | {getattr(node, "name", "") for node in nodes}
        used = {each.attr for each in attributes} - own
        used |= {node.name for node in nodes if isinstance(node, ast.alias)}
        used -= {"_native"}  # the compiled module
        foreign += [f"{name}: {each}" for each in used if each[0] == "_" and each[:2] != "__"]
    assert foreign == []


def test_imports_have_no_cycle_and_the_journal_knows_no_client():
    graph = nx.DiGraph((name, each) for name, tree in TREES.items() for each in imported(tree))
    graph = nx.relabel_nodes(graph, lambda name: name.removesuffix(".__init__"))
    assert [cycle for cycle in nx.simple_cycles(graph) if len(cycle) > 1] == []
    clients = ("mfcd.study", "mfcd.cbo", "mfcd.cli")
    assert not [
        edge for edge in graph.edges if "journal" in edge[0] and edge[1].startswith(clients)
    ]
