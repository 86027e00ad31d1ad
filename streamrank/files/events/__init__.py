"""Sources that hold events or telemetry, where other files hold a table."""
