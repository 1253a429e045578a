"""Judge documents with the function behind `cloud-init schema --config-file`.

The command itself first looks for a data source, which a test must not do.
Reads a JSON list of paths, and prints a JSON list of judgements.
"""

import contextlib
import functools
import io
import json
import logging
import sys

from cloudinit.config import schema

schema.get_schema = functools.cache(schema.get_schema)


def judge(path: str, instance_data: str) -> str:
    with open(path, "rb") as document:
        if b"mime-version:" in document.read(4096).lower():
            return "abstains"  # the function takes one part, and would miss its header
    kind = schema.SchemaType.CLOUD_CONFIG
    if path.endswith("network-config"):
        kind = schema.SchemaType.NETWORK_CONFIG
    try:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            judged = schema.validate_cloudconfig_file(path, schema.get_schema(kind), kind, False, instance_data)
    except schema.SchemaValidationError as error:
        return "unreadable" if "is not valid YAML" in str(error) else "rejects"
    except (Exception, SystemExit):  # each of these makes the command fail
        return "rejects"
    return "accepts" if judged else "abstains"


logging.disable()
json.dump([judge(path, sys.argv[1]) for path in json.load(sys.stdin)], sys.stdout)
