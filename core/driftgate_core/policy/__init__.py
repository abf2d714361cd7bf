"""Pure rules: facts in, a decision out."""
