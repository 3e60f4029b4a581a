"""``heeler mcp``: checks and diagnosis as tools for a coding agent."""
