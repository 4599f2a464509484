"""Tables in and out: every container and file becomes one `Table`."""
