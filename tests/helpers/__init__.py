"""What tests of several packages share: traces, servers and stand-ins."""
