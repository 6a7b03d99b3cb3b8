"""Can this decomposition be trusted? `assess.trust` is the way in."""
