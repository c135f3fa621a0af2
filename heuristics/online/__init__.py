"""Methods that do not see the future."""
