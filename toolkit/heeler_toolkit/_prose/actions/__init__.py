"""Whether the user approved an action, and whether the actions that a reply reports were taken.

``approval`` has the first check, and reads the user's words with ``agreement``. ``claims`` has the
second, and judges each claim with ``backing``, which uses ``reply_context`` and ``states``. Both
checks pick out a call's ``details``, and set them against the words in ``comparison``.
"""
