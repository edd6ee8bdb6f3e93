def pytest_unconfigure(config):
    """Ends on the line that scripts/test adds to its totals."""
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter is not None and reporter.stats:
        passed, failed, errors = (len(reporter.stats.get(key, ())) for key in ("passed", "failed", "error"))
        reporter.write_line(f"{passed} passed, {failed + errors} failed")
