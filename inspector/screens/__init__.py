"""One module for each screen, and one for each family of actions that screens share."""
