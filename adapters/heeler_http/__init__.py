"""Capturing any model client, at the HTTP library that it sends with.

``_libraries`` turns each library's request into one form, and ``_exchanges`` starts a model call if
``_routes`` says that the request may be one. ``_bodies`` sees the reply as its owner reads it,
``_framing`` cuts that into JSON, and ``_calls`` hands the JSON to ``heeler_payloads``.

A model that is reached without HTTP is reported by ``_other_transports``, and a reply that a client
gives from a cache or a mock is recorded by ``_unsent``.

Inside a cassette or a mock, ``_httpx_and_aiohttp`` and ``_http_client`` meet each request below all
that. ``_destinations`` says whether it is for a model's provider, and ``_standing_in`` puts it to
the stand-in. ``_replies`` and ``_streams`` have the form in which a reply is stored, and ``_keys``
has the dummy keys.
"""
