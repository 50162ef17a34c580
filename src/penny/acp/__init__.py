"""An Agent Client Protocol agent for editors. A session is a conversation, and the daemon keeps all of it."""
