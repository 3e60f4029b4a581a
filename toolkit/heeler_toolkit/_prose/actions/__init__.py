"""Whether the user approved an action, and whether the actions that a reply reports were taken."""
