"""This package knows which files of a tree each agent loads, and what a cell makes of them."""
