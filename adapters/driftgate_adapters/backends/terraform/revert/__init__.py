"""The way back from a fix: what it overwrote, and the code that would restore that."""
