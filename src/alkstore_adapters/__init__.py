"""The engines: they execute the domain's commands behind its ports."""
