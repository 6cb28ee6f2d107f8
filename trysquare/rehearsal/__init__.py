"""A scripted model on loopback, and launching each cell's real agent against it at no cost."""
