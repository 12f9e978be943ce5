"""From a change as users write it to the next view."""
