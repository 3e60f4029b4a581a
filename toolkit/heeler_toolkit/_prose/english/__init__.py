"""English clauses: what they ask for, agree to, mention and report as done."""
