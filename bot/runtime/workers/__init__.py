"""Sub-agents on other machines. Imported only when the store is on PostgreSQL."""
