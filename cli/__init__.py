"""The typica command."""
