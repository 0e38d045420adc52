"""The typed Python twin of every command."""
