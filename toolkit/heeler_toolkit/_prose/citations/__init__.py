"""Whether an answer's claims are cited, its citations lead somewhere, and its quotes are true."""
