"""What the inspector holds and where its cursors are: plain objects, tested without a screen."""
