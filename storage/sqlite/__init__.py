"""The default store: one file in the state folder."""
