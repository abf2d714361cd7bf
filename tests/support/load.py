"""Clients that send requests without a break, and keep count of what comes back."""

import threading
from collections import Counter
from contextlib import contextmanager
from http.client import HTTPException
from urllib.request import ProxyHandler, Request, build_opener

_PAUSE = 0.05


class Load:
    def __init__(self):
        # How often each body came with a good status.
        self.answers = Counter()
        self.failures = []
        self._changed = threading.Condition()

    def _count(self):
        return self.answers.total() + len(self.failures)

    def wait_for(self, requests):
        """Wait until this many more requests have ended."""
        with self._changed:
            goal = self._count() + requests
            assert self._changed.wait_for(lambda: self._count() >= goal, timeout=120)

    def send(self, request):
        try:
            with build_opener(ProxyHandler({})).open(request, timeout=120) as response:
                body, failure = response.read().decode(), None
        except (OSError, HTTPException) as error:
            body, failure = None, f"{request.selector}: {error}"
        with self._changed:
            if failure:
                self.failures.append(failure)
            else:
                self.answers[body] += 1
            self._changed.notify_all()


@contextmanager
def steady_load(url, paths=("/",), cookies=()):
    """One client for each path, and one for each cookie, which asks for the first path."""
    load, done = Load(), threading.Event()

    def client(path, headers):
        while not done.wait(_PAUSE):
            load.send(Request(url + path, headers=headers))

    clients = [(path, {}) for path in paths] + [(paths[0], {"Cookie": it}) for it in cookies]
    threads = [threading.Thread(target=client, args=it, daemon=True) for it in clients]
    for thread in threads:
        thread.start()
    try:
        load.wait_for(len(threads))
        yield load
    finally:
        done.set()
        for thread in threads:
            thread.join()
