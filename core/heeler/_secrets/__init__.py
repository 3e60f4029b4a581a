"""Finding secrets in text and in traces, and keeping them out of what Heeler shows or stores.

A secret is known by its form (``formats``), by the sentence that gives it (``statements``) or by
the name beside it (``names``), and may be encoded (``encodings``). ``finder`` applies all of these
to whole traces. ``masking`` then hides secrets in what people read, and ``redaction`` replaces them
with marks in traces that will be checked again. ``leaks`` says which ones the agent let out.
"""


def masked_text(text: str) -> str:
    """Return a message with ``[masked]`` in place of each secret that it quotes."""
    # Only a program that has a message to show pays for compiling the patterns.
    from heeler._secrets.masking import Masker

    return Masker(()).text(text)
