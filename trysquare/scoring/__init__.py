"""From archived patches to metrics."""
