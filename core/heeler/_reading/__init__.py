"""From files to traces. This is the route of one OTLP file:

1. ``load`` is the entry. ``paths`` turns folders and globs into files, and ``content`` gives each
   file's bytes, unzipped and in UTF-8.
2. ``detection`` shows the start of the file to every converter, and the surest one gets it. Here
   that is the converter of ``heeler_otel``.
3. The converter asks ``sources`` for the file's records, which ``documents`` cuts out of JSON and
   ``tables`` out of CSV and Parquet. Its ``split`` says which run each record is a part of.
4. ``gather`` notes where the parts of each run lie, and ``jobs`` then hands them to the converter's
   ``join``. That makes spans, and ``dialects`` has their attributes turned into fields.
5. ``jobs`` passes the run of spans to ``assemble``, which makes the trace.

A record that fails at any step goes to ``losses``, and the others are still read.
"""
