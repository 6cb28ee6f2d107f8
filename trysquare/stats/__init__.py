"""Turns runs into gaps and claims. `claims` states the rule of the verdict."""
