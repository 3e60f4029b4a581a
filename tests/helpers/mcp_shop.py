"""An MCP server on stdio, for the frameworks' live tests. It refunds only order 7.

Given a file's path, it adds to that file each order that it is asked to refund.
"""

import sys
from pathlib import Path

try:
    from mcp.server.mcpserver import MCPServer
except ImportError:  # the name in version 1
    from mcp.server.fastmcp import FastMCP as MCPServer

server = MCPServer("shop")


@server.tool()
def refund(order: int) -> str:
    """Refund an order."""
    if __name__ == "__main__" and sys.argv[1:]:
        with Path(sys.argv[1]).open("a") as log:
            print(order, file=log)
    if order != 7:
        raise ValueError("the card has expired")
    return "Refunded."


if __name__ == "__main__":
    server.run()
