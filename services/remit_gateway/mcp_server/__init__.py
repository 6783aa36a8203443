"""`/mcp`: agents, teams and workflows as tools, a thin skin over the operations."""
