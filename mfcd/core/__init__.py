"""What every package shares: data sets, kinds of variable, fidelities, scales, errors, graphs."""
