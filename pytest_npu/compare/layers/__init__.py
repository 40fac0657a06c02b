"""Which layer causes a loss, as opposed to those that suffer from it."""
