"""``heeler mcp``: checks and diagnosis as tools for a coding agent.

``_command`` is the command, ``_server`` speaks the protocol, and ``_tools`` does the work. Only
``_server`` needs the MCP SDK.
"""
