"""Pure and seeded: frames and arrays in, gaps out."""
