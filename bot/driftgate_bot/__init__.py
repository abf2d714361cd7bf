"""The program: configuration, wiring, the command line and the server."""
