"""Discord, with no privileged intent."""
