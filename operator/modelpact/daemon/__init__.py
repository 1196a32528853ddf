"""What the operator and the agent need as long-running processes: logs, an HTTP server, little memory."""
