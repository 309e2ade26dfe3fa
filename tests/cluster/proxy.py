"""A proxy that records requests and makes chosen ones fail."""

import re
from dataclasses import dataclass
from typing import Any

from tests.cluster.web import Reply, forward


@dataclass
class Rule:
    pattern: str
    act: Any
    times: float


class FaultProxy:
    """Patterns are regular expressions, searched for in "METHOD /path?query"."""

    def __init__(self, upstream):
        self.upstream = upstream
        self.rules = []
        self.calls = []

    def __call__(self, call):
        self.calls.append(call)
        for rule in self.rules:
            if rule.times and re.search(rule.pattern, f"{call.method} {call.target}"):
                rule.times -= 1
                return rule.act(call)
        return self.forward(call)

    def forward(self, call):
        return forward(self.upstream, call)

    def on(self, pattern, act, times=1):
        """Answer with `act(call)`: a Reply, or None to drop the connection."""
        self.rules.append(Rule(pattern, act, times))

    def refuse(self, pattern, status, reason, times=1):
        self.on(pattern, lambda _: Reply.error(status, reason), times)

    def lose_request(self, pattern, times=1):
        self.on(pattern, lambda _: None, times)

    def lose_answer(self, pattern, times=1):
        def act(call):
            self.forward(call)

        self.on(pattern, act, times)

    def rewrite(self, pattern, change):
        """Pass every matching answer's JSON through `change`."""
        self.on(pattern, lambda call: Reply.of(change(self.forward(call).json())), float("inf"))

    def pose_as(self, number):
        self.rewrite("^GET /$", lambda about: about | {"version": about["version"] | {"number": number}})

    def before(self, pattern, action, times=1):
        def act(call):
            action()
            return self.forward(call)

        self.on(pattern, act, times)

    def seen(self, pattern):
        return [call for call in self.calls if re.search(pattern, f"{call.method} {call.target}")]
