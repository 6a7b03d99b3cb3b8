"""The one problem that every exact call comes down to, and the proof that an answer solves it."""
