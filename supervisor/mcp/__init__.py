"""MCP servers: their processes, their connections and their tools."""
