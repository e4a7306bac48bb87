"""Statistics of corresponded points, in any dimension, and the solver that fits them."""
