"""Serves a project's runs to a browser on this machine, for `harness view`."""
