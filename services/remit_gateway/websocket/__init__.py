"""`/ws`: sessions over a WebSocket, a thin skin over the operations."""
