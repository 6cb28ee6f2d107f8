"""From a repository to a private tree, and from that tree to a patch."""
