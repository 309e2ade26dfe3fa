"""The stand-in's line to the real OpenSearch behind it."""

import json

from tests.cluster.web import Call, Reply, forward


class Refusal(Exception):
    def __init__(self, reply):
        super().__init__(reply.body.decode())
        self.reply = reply


def demand(condition, reason, status=400, kind="illegal_argument_exception"):
    if not condition:
        raise Refusal(Reply.error(status, reason, kind))


class Core:
    def __init__(self, url):
        self.url = url

    def __call__(self, method, target, body=None):
        """The answer's JSON. An error goes back to the stand-in's caller as it is."""
        reply = forward(self.url, Call(method, target, b"" if body is None else json.dumps(body).encode()))
        if reply.status >= 300:
            raise Refusal(reply)
        return reply.json()

    def setting(self, name):
        layers = self("GET", "/_cluster/settings?include_defaults=true&flat_settings=true")
        return (layers["defaults"] | layers["persistent"] | layers["transient"])[f"plugins.ml_commons.{name}"]

    def enabled(self, name):
        return self.setting(name) == "true"
