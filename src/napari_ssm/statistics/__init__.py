"""Where shapes differ between people: linear models at each vertex, and one person's z-scores."""
