"""What a check finds: its verdict (``result``), and the text that it cites (``evidence``)."""
