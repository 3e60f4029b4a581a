"""From files and objects to traces: decode, detect the format, convert, assemble."""
