"""Who may do what: the security plugin's bearing on a deployment, and a connector's keys."""

import logging
import os
import re
import uuid
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Any

from deploy.cluster.calls import ClusterError, call_once, cluster_settings, escaped, get_if_allowed
from deploy.cluster.connection import Client
from searchfit_core.errors import SearchfitError

logger = logging.getLogger(__name__)

APPLICATION_PERMISSIONS = ("cluster:admin/opensearch/ml/predict", "cluster:admin/opensearch/ml/models/get")
# The plugin's words when it refuses a request because of document-level, field-level or masking rules.
RESTRICTED = ("when DLS is activated", "when FLS or DLS or Fieldmasking is activated")
KEY_VARIABLES = {
    "access_key": "SEARCHFIT_CONNECTOR_ACCESS_KEY",
    "secret_key": "SEARCHFIT_CONNECTOR_SECRET_KEY",
}


def connector_keys() -> dict[str, str]:
    """The AWS keys that the user has set aside for the cluster to keep, if both are there."""
    keys = {name: os.environ.get(variable, "") for name, variable in KEY_VARIABLES.items()}
    return keys if all(keys.values()) else {}


def is_secured(client: Client) -> bool:
    return get_if_allowed(client, "/_plugins/_security/authinfo") is not None


def refuse_partial_view(client: Client, index: str) -> None:
    """Counts and mappings are filtered for a restricted user too, but these two requests are refused.

    Neither changes anything: the update is empty, and names no document.
    """
    if not is_secured(client):
        return
    probes = {
        "_search?search_pipeline=_none": {"size": 0, "profile": True, "query": {"match_none": {}}},
        f"_update/{uuid.uuid4()}?routing=0": {"doc": {}},
    }
    for path, body in probes.items():
        try:
            call_once(client, "POST", f"/{escaped(index)}/{path}", body)
        except ClusterError as error:
            if any(words in str(error) for words in RESTRICTED):
                raise SearchfitError(
                    f"This user sees only some documents or fields of '{index}', so a copy would lose the "
                    "rest. Use one with no document-level or field-level security and no masking on it."
                ) from error


def refuse_revealing_roles(
    client: Client, indexes: Sequence[str], texts: Sequence[str], ours: Sequence[str]
) -> None:
    """Refuse a role that hides or masks one of the text fields, and not `ours`, which are made from them."""
    if not is_secured(client):
        return
    remedy = "must also have ~searchfit_* and ~_searchfit* in its field-level security"
    if (roles := get_if_allowed(client, "/_plugins/_security/api/roles")) is None:
        logger.warning(
            "This user may not read roles. One that hides or masks %s %s.", ", ".join(texts), remedy
        )
    for name, role in (roles or {}).items():
        for rule in role.get("index_permissions", ()):
            masks = [one.partition("::")[0] for one in rule.get("masked_fields", ())]
            hidden = [field for field in texts if not _shows(rule, field) or _fits(masks, field)]
            applies = any(_fits(rule.get("index_patterns", ()), index) for index in indexes)
            if applies and hidden and any(_shows(rule, field) for field in ours):
                raise SearchfitError(
                    f"The role '{name}' hides or masks {hidden[0]}, which our fields would give away. "
                    f"It {remedy}. Or leave that field out of --index-fields."
                )


def _shows(rule: dict[str, Any], field: str) -> bool:
    """Field-level security lists what is shown, unless it excludes something."""
    patterns = rule.get("fls", ())
    if excluded := [one[1:] for one in patterns if one.startswith(("~", "!"))]:
        return not _fits(excluded, field)
    return not patterns or _fits(patterns, field)


def _fits(patterns: Iterable[str], name: str) -> bool:
    """Whether a wildcard, or a regular expression between slashes, fits the name or an object above it."""
    parts = name.split(".")
    return any(
        re.fullmatch(one[1:-1], path) if re.fullmatch("/.+/", one) else fnmatchcase(path, one)
        for one in patterns
        for path in (".".join(parts[: end + 1]) for end in range(len(parts)))
    )


def warn_of_permissions(client: Client, alias: str) -> None:
    """The model runs as the user who writes or searches."""
    if is_secured(client):
        logger.warning(
            "Once %s moves, every user who writes to it or sends a neural query needs the cluster "
            "permissions %s. Roles that name the old index must also cover %s-searchfit-*.",
            alias,
            " and ".join(APPLICATION_PERMISSIONS),
            alias,
        )


def model_access(client: Client, group_id: str | None) -> dict[str, str]:
    """The field that lets the application's users run a model in a new group, which is private otherwise.

    The server refuses it unless access control is in force.
    """
    controlled = cluster_settings(client).get("plugins.ml_commons.model_access_control_enabled") == "true"
    return {"access_mode": "public"} if controlled and not group_id and is_secured(client) else {}
