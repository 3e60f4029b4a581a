"""A pytest plugin: the ``heeler_capture`` fixture and the ``heeler`` marker. Import nothing."""
