"""Newton steps, and the certificates that turn them into proven brackets."""
