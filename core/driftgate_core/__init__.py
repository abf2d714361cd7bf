"""The rules of driftgate, with no chat SDK, SQL or child process."""
