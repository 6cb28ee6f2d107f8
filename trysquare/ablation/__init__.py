"""Does the work of `ablate`: it splits a rules file, and writes the scenarios that weigh its parts."""
