"""The model of docs/model.md: variables, scales, priors, and the scores of families. Internal."""
