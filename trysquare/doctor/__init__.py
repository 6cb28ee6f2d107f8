"""Shows and edits a machine's settings, and checks that it can measure."""
