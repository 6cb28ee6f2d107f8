"""A run's private network, and the proxy on this machine that is its only way out."""
