"""The Model Context Protocol: ``heeler mcp``, and cassettes and mocks for any client's tools.

- ``heeler mcp`` has checks and diagnosis as tools for a coding agent. ``_command`` is the command,
  ``_server`` speaks the protocol, and ``_tools`` does the work, without the MCP SDK.
- ``_hook`` installs ``_sessions``, which hands a client's tool calls to the stand-in.
  ``results`` makes a tool's result of a mock's plain data.
"""
