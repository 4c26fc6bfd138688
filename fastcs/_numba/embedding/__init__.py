"""The plumbing between the package's states and users' own compiled code."""
