"""From the user's data and formula to a `Problem`, and from its certificate back to a `Solution`."""
