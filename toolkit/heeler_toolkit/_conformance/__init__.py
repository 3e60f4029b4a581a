"""The checks that every hook must pass. ``heeler.testing`` is their public face."""
