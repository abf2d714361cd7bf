"""One file for each verb, named after it. Its `handle` says what the verb takes and does."""
