"""The hook's entry point, which must be importable without the MCP SDK."""


class McpHook:
    """MCP clients, whose tool calls a cassette or a mock can answer."""

    module = "mcp.client.session"

    def install(self) -> None:
        from heeler_mcp._sessions import install

        install()

    def covered_tools(self) -> list[str]:
        from heeler_mcp._sessions import listed_tools

        return listed_tools()
