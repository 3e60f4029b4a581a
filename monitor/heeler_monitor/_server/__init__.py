"""``heeler serve``: the OTLP receiver, the REST API and the web UI, behind one access check."""
