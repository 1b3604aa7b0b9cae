"""From a YAML file or a dict to checked settings, axes and expressions."""
