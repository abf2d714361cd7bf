"""Remote calls between servers, through the database, for work that needs other credentials.

A worker answers with a scan, a preview or a patch. A chat server identifies an account.
No call (a "question") applies anything: only the worker claims and executes a run.
"""
