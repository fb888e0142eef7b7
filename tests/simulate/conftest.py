import pytest

# Gene: transcription rate, regulators, and the parameters of its promoter.
GENES = {
    "A": (0.04, [], {"a_0": 0.8}),
    "B": (0.08, [], {"a_0": 0.3}),
    "C": (
        0.08,
        ["A", "B"],
        {"bindsAsComplex_1": 1, "numActivators_1": 1, "numDeactivators_1": 1}
        | {"a_0": 0.1, "a_1": 0.9, "k_1": 0.2, "n_1": 2, "k_2": 0.6, "n_2": 1},
    ),
}


def reaction(name, regulators, parameters):
    modifiers = "".join(f'<modifierSpeciesReference species="{each}"/>' for each in regulators)
    values = "".join(f'<parameter id="{k}" value="{v}"/>' for k, v in parameters.items())
    return (
        f'<reaction id="{name}"><listOfModifiers>{modifiers}</listOfModifiers>'
        f"<kineticLaw><listOfParameters>{values}</listOfParameters></kineticLaw></reaction>\n"
    )


@pytest.fixture
def network_file(tmp_path):
    """A GeneNetWeaver file in which A activates C and B holds it back."""
    species = "".join(f'<species id="{name}"/>' for name in [*GENES, "_void_"])
    reactions = ""
    for name, (rate, regulators, promoter) in GENES.items():
        rates = {"max": rate, "maxTranslation": 0.1, "deltaProtein": 0.1}
        reactions += reaction(f"{name}_synthesis", regulators, rates | promoter)
        reactions += reaction(f"{name}_degradation", [], {"delta": 0.08})
    path = tmp_path / "network.xml"
    path.write_text(
        '<sbml xmlns="http://www.sbml.org/sbml/level2"><model>\n'
        f"<listOfSpecies>{species}</listOfSpecies>\n"
        f"<listOfReactions>{reactions}</listOfReactions></model></sbml>"
    )
    return path
