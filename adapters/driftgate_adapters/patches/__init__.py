"""Changes to a target's code: made, tried on a copy, and delivered."""
