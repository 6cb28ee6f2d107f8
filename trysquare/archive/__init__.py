"""The one owner of every path and record under the output folder."""
