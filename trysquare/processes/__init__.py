"""The one way in which a command is run. It uses only the standard library, since `assay` needs it too."""
