"""The web UI. Its pages are rendered on the server, and read with scripts off."""

from heeler_monitor._ui.rendering import problem_page, sign_in_page
from heeler_monitor._ui.routes import router

__all__ = ["problem_page", "router", "sign_in_page"]
