"""Everything that talks to the API server."""

import importlib
import sys

# The client imports these for OIDC refresh and exec streams, which podkeel never uses.
_UNUSED = ("oauthlib.oauth2", "requests_oauthlib", "requests.utils", "websocket")


def _import_client_without_unused() -> None:
    """Left lazy, they save every process about 5 MiB."""
    mode, allows = sys.get_lazy_imports(), sys.get_lazy_imports_filter()
    sys.set_lazy_imports_filter(lambda _importer, name, _names: name in _UNUSED)
    sys.set_lazy_imports("all")
    try:
        importlib.import_module("kubernetes")
    finally:
        sys.set_lazy_imports(mode)
        sys.set_lazy_imports_filter(allows)


_import_client_without_unused()
